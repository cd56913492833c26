#include "symbols/kernel_symbols.h"

#include <malloc.h>

#include "symbols/by_address.h"
#include "symbols/kernel_table.h"

struct transient {
    uint64_t address;
    uint64_t size;
    char *function;
};

struct kernel_symbols {
    char *path;
    struct kernel_table *table;
    bool modules_changed;
    bool modules_unknown; /* they changed, and the file could not be read again */
    GArray *transients;   /* sorted and disjoint */
};

static void clear_transient(void *transient)
{
    g_free(((struct transient *)transient)->function);
}

static void add_listed(void *symbols, uint64_t address, uint64_t size, const char *function)
{
    kernel_symbols_add(symbols, address, size, function);
}

struct kernel_symbols *kernel_symbols_new(const char *path, GError **error)
{
    struct kernel_symbols *symbols = g_new0(struct kernel_symbols, 1);
    symbols->path = g_strdup(path);
    symbols->transients = g_array_new(FALSE, FALSE, sizeof(struct transient));
    g_array_set_clear_func(symbols->transients, clear_transient);
    symbols->table = kernel_table_read(path, add_listed, symbols, error);
    malloc_trim(0); /* reading takes twice what is kept */
    if (!symbols->table)
        g_clear_pointer(&symbols, kernel_symbols_free);
    return symbols;
}

void kernel_symbols_free(struct kernel_symbols *symbols)
{
    if (!symbols)
        return;
    kernel_table_free(symbols->table);
    g_array_unref(symbols->transients);
    g_free(symbols->path);
    g_free(symbols);
}

/* The last transient that starts at or before address, or NULL. Sets end to the index after it. */
static struct transient *transient_before(const struct kernel_symbols *symbols, uint64_t address,
                                          guint *end)
{
    GArray *all = symbols->transients;
    *end = count_up_to(all->data, all->len, sizeof(struct transient), address);
    return *end ? &g_array_index(all, struct transient, *end - 1) : NULL;
}

static void read_modules_again(struct kernel_symbols *symbols)
{
    struct kernel_table *table = kernel_table_read(symbols->path, NULL, NULL, NULL);
    symbols->modules_changed = false;
    symbols->modules_unknown = !table;
    if (table) {
        kernel_table_free(symbols->table);
        symbols->table = table;
        malloc_trim(0);
    }
}

bool kernel_symbols_find(struct kernel_symbols *symbols, uint64_t address, struct kernel_name *name)
{
    if (kernel_symbols_is_permanent(symbols, address))
        return kernel_table_find(symbols->table, address, name);
    guint end;
    const struct transient *code = transient_before(symbols, address, &end);
    bool is_transient = code && address - code->address < code->size;
    if (symbols->modules_changed)
        read_modules_again(symbols);
    if (!symbols->modules_unknown && kernel_table_find(symbols->table, address, name))
        return true;
    if (is_transient)
        *name = (struct kernel_name){code->function,
                                     g_str_has_prefix(code->function, "bpf_") ? "bpf" : NULL,
                                     address - code->address};
    return is_transient;
}

void kernel_symbols_add(struct kernel_symbols *symbols, uint64_t address, uint64_t size,
                        const char *function)
{
    if (!size)
        return;
    /* What starts inside the new code is gone, and what starts before it ends before it. */
    guint end;
    struct transient *old;
    while ((old = transient_before(symbols, address + size - 1, &end)) && old->address >= address)
        g_array_remove_index(symbols->transients, end - 1);
    if (old)
        old->size = MIN(old->size, address - old->address);
    struct transient code = {address, size, g_strdup(function)};
    g_array_insert_val(symbols->transients, end, code);
}

void kernel_symbols_remove(struct kernel_symbols *symbols, uint64_t address)
{
    guint end;
    const struct transient *code = transient_before(symbols, address, &end);
    if (code && code->address == address)
        g_array_remove_index(symbols->transients, end - 1);
}

void kernel_symbols_modules_changed(struct kernel_symbols *symbols)
{
    symbols->modules_changed = true;
}

bool kernel_symbols_is_permanent(const struct kernel_symbols *symbols, uint64_t address)
{
    return kernel_table_is_core(symbols->table, address);
}
