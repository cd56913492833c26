#include "symbols/kernel_table.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "symbols/alias.h"
#include "symbols/by_address.h"

enum {
    BLOCK_SYMBOLS = 32,
    MAX_NAME = 512, /* the kernel's KSYM_NAME_LEN */
    SMALLEST_PAGE = 4096,
    READ_BYTES = 64 << 10,
};

/*
 * A block is a run of symbols of one module. Each is 16 bits of distance from the one before, 8
 * bits that count the leading bytes shared with that one's name, and the rest of the name. An empty
 * name ends the function before it.
 */
struct block {
    uint64_t address;
    uint32_t position;
    uint16_t module;
    uint16_t count;
};

struct text_range {
    uint64_t start;
    uint64_t end;
};

struct kernel_table {
    GArray *blocks;
    GByteArray *packed;
    GPtrArray *modules; /* the first is NULL, for the kernel itself */
    struct text_range text;
    struct text_range init_text;
    uint64_t last_address;
    char name[MAX_NAME]; /* the last one packed or found */
};

struct line {
    uint64_t address;
    uint32_t name; /* where it is in the listing's names; 0 if this is no function */
    uint16_t module;
    bool global;
};

struct listing {
    GArray *lines;
    GString *names;
    bool has_addresses;
};

static void close_file(FILE **file)
{
    if (*file)
        fclose(*file);
}

/* The lines of a module are together. */
static uint16_t number_module(struct kernel_table *table, const char *module)
{
    GPtrArray *modules = table->modules;
    if (g_strcmp0(modules->pdata[modules->len - 1], module) != 0)
        g_ptr_array_add(modules, g_strdup(module));
    return modules->len - 1;
}

/* Returns whether the name is a mark from the linker script or the compiler, and no function. */
static bool note_mark(struct kernel_table *table, const char *name, uint64_t address)
{
    const struct {
        const char *name;
        uint64_t *address;
    } bounds[] = {{"_stext", &table->text.start},
                  {"_etext", &table->text.end},
                  {"_sinittext", &table->init_text.start},
                  {"_einittext", &table->init_text.end}};
    if (*name != '_')
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(bounds); i++) {
        if (g_str_equal(name, bounds[i].name)) {
            *bounds[i].address = address;
            return true;
        }
    }
    return g_str_has_prefix(name, "__pfx_") || g_str_has_suffix(name, "_text_start") ||
           g_str_has_suffix(name, "_text_end");
}

static void parse_line(struct kernel_table *table, struct listing *listing, char *text)
{
    char *rest;
    struct line line = {.address = strtoull(text, &rest, 16)};
    if (rest == text || rest[0] != ' ' || !rest[1] || rest[2] != ' ')
        return;
    char type = rest[1];
    char *name = rest + 3;
    char *module = strchr(name, '[');
    name[strcspn(name, "\t\r\n ")] = 0;
    if (module) {
        module[strcspn(module, "]")] = 0;
        line.module = number_module(table, module + 1);
    }
    line.global = g_ascii_isupper(type);
    if (!note_mark(table, name, line.address) && strchr("tTwW", type) && *name) {
        listing->has_addresses |= line.address != 0;
        line.name = listing->names->len;
        g_string_append_len(listing->names, name, (gssize)strnlen(name, MAX_NAME - 1));
        g_string_append_c(listing->names, 0);
    }
    g_array_append_val(listing->lines, line);
}

static bool hides_from_all(void)
{
    g_autofree char *level = NULL;
    return g_file_get_contents("/proc/sys/kernel/kptr_restrict", &level, NULL, NULL) &&
           *level == '2';
}

static bool read_listing(struct kernel_table *table, const char *path, struct listing *listing,
                         GError **error)
{
    g_autofree char *buffer = g_malloc(READ_BYTES);
    __attribute__((cleanup(close_file))) FILE *file = fopen(path, "re");
    if (file && !setvbuf(file, buffer, _IOFBF, READ_BYTES))
        for (char text[2 * MAX_NAME]; fgets_unlocked(text, sizeof(text), file);)
            parse_line(table, listing, text);
    if (!file || ferror(file))
        return fail(error, errno,
                    "cannot read %s: %s; kernel names need CONFIG_KALLSYMS, and "
                    "ProtectKernelTunables off in the unit",
                    path, g_strerror(errno));
    return listing->has_addresses ||
           fail(error, EPERM, "%s hides its addresses %s, so kernel frames and wakers are unnamed",
                path,
                hides_from_all() ? "while sysctl kernel.kptr_restrict is 2" : "without CAP_SYSLOG");
}

static void pack(struct kernel_table *table, uint64_t address, uint16_t module, const char *name)
{
    if (!*name && !*table->name)
        return;
    GArray *blocks = table->blocks;
    struct block *block =
        blocks->len ? &g_array_index(blocks, struct block, blocks->len - 1) : NULL;
    if (!block || block->count == BLOCK_SYMBOLS || block->module != module ||
        address - table->last_address > UINT16_MAX) {
        g_array_append_vals(blocks, &(struct block){address, table->packed->len, module, 0}, 1);
        block = &g_array_index(blocks, struct block, blocks->len - 1);
        table->last_address = address;
        memset(table->name, 0, sizeof(table->name));
    }
    uint8_t shared = 0;
    while (shared < UINT8_MAX && name[shared] && name[shared] == table->name[shared])
        shared++;
    uint16_t distance = address - table->last_address;
    const uint8_t head[] = {distance & UINT8_MAX, distance >> 8, shared};
    g_byte_array_append(table->packed, head, sizeof(head));
    g_byte_array_append(table->packed, (const guint8 *)name + shared, strlen(name + shared) + 1);
    g_strlcpy(table->name, name, sizeof(table->name));
    table->last_address = address;
    block->count++;
}

static uint64_t rank(const struct listing *listing, const struct line *line)
{
    return line->name ? alias_rank(listing->names->str + line->name, line->global) : UINT64_MAX;
}

/* Steps over the lines with the same address as the next one, and returns the best of them. */
static const struct line *take_best(const struct listing *listing, guint *next)
{
    if (*next == listing->lines->len)
        return NULL;
    const struct line *lines = (const struct line *)listing->lines->data;
    const struct line *best = &lines[*next];
    while (++*next < listing->lines->len && lines[*next].address == best->address)
        if (rank(listing, &lines[*next]) < rank(listing, best))
            best = &lines[*next];
    return best;
}

/* The file gives no sizes. Of a module's last function only the page that it starts in is sure. */
static uint64_t end_of(const struct line *line, const struct line *next)
{
    if (next && next->module == line->module && (next->name || !line->module))
        return next->address;
    uint64_t page_end = (line->address | (SMALLEST_PAGE - 1)) + 1;
    return next ? MIN(next->address, page_end) : page_end;
}

static void pack_all(struct kernel_table *table, const struct listing *listing,
                     kernel_transient_fn *transient, void *context)
{
    guint position = 0;
    for (const struct line *line = take_best(listing, &position), *next; line; line = next) {
        next = take_best(listing, &position);
        const char *name = listing->names->str + line->name;
        const char *module = table->modules->pdata[line->module];
        uint64_t end = end_of(line, next);
        if (!*name || (!module && !kernel_table_is_core(table, line->address)))
            continue;
        if (module && (g_str_equal(module, "bpf") || g_str_has_prefix(module, "__builtin__"))) {
            if (transient)
                transient(context, line->address, end - line->address, name);
            continue;
        }
        pack(table, line->address, line->module, name);
        if (!next || end < next->address || !next->name || next->module != line->module)
            pack(table, end, line->module, "");
    }
}

struct kernel_table *kernel_table_read(const char *path, kernel_transient_fn *transient,
                                       void *context, GError **error)
{
    struct kernel_table *table = g_new0(struct kernel_table, 1);
    table->blocks = g_array_new(FALSE, FALSE, sizeof(struct block));
    table->packed = g_byte_array_new();
    table->modules = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(table->modules, NULL);

    g_autoptr(GArray) lines = g_array_new(FALSE, FALSE, sizeof(struct line));
    g_autoptr(GString) names = g_string_new_len("", 1);
    struct listing listing = {lines, names, false};
    if (!read_listing(table, path, &listing, error)) {
        kernel_table_free(table);
        return NULL;
    }
    g_array_sort(lines, compare_addresses);
    pack_all(table, &listing, transient, context);
    return table;
}

void kernel_table_free(struct kernel_table *table)
{
    if (!table)
        return;
    g_array_unref(table->blocks);
    g_byte_array_unref(table->packed);
    g_ptr_array_unref(table->modules);
    g_free(table);
}

bool kernel_table_is_core(const struct kernel_table *table, uint64_t address)
{
    return (address >= table->text.start && address < table->text.end) ||
           (address >= table->init_text.start && address < table->init_text.end);
}

bool kernel_table_find(struct kernel_table *table, uint64_t address, struct kernel_name *name)
{
    const struct block *blocks = (const struct block *)table->blocks->data;
    size_t end = count_up_to(blocks, table->blocks->len, sizeof(*blocks), address);
    if (!end)
        return false;
    const struct block *block = &blocks[end - 1];
    const uint8_t *at = table->packed->data + block->position;
    uint64_t start = block->address;
    for (int i = 0; i < block->count && start + (at[0] | at[1] << 8) <= address; i++) {
        start += at[0] | at[1] << 8;
        at += 4 + g_strlcpy(table->name + at[2], (const char *)at + 3, MAX_NAME - at[2]);
    }
    if (!*table->name)
        return false;
    *name =
        (struct kernel_name){table->name, table->modules->pdata[block->module], address - start};
    return true;
}
