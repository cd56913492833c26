#include "symbols/symbol_index.h"

#include <stdlib.h>

#include "symbols/alias.h"
#include "symbols/symbol_tables.h"

enum {
    NUMBER_BITS = 24,
    /* How far back a look-up goes for aliases, and for a function around smaller ones. */
    MAX_LOOK_BACK = 256,
    SYMBOLS_BETWEEN_DROPS = 1 << 16,
};

enum table {
    TABLE_FULL,
    TABLE_MINI_DEBUG,
    TABLE_EXPORTS,
    TABLES
};

struct entry {
    uint32_t start;
    uint32_t size; /* of a sizeless symbol: as far as it could reach */
    uint32_t number : NUMBER_BITS;
    uint32_t table : 2;
    uint32_t sizeless : 1;
    uint32_t global : 1;
    uint32_t zeros : 4;
};

/*
 * Copies of a file, as in many containers, have the same entries, which are sorted and held once.
 * Each copy's names still come from itself.
 */
struct sorted_entries {
    char *checksum; /* of them as they were read */
    struct entry *entries;
    size_t count;
};

static GHashTable *sorted_by_checksum;

struct symbol_index {
    const struct mapped_elf *image;
    const struct mapped_elf *debug;
    GByteArray *mini_debug_bytes;
    Elf *mini_debug;
    struct symbol_table tables[TABLES];
    struct entry *entries;
    size_t count;
    struct sorted_entries *sorted; /* owns them, once they are */
};

static uint64_t rest_of_section(Elf *elf, const GElf_Sym *symbol)
{
    GElf_Shdr section;
    if (!gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &section))
        return UINT32_MAX;
    uint64_t into = symbol->st_value - section.sh_addr;
    return section.sh_flags & SHF_EXECINSTR && into < section.sh_size ? section.sh_size - into : 0;
}

static bool is_code(const struct symbol_table *table, const GElf_Sym *symbol)
{
    int type = GELF_ST_TYPE(symbol->st_info);
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
        return false;
    if (type != STT_NOTYPE)
        return type == STT_FUNC || type == STT_GNU_IFUNC;
    /* Assembly often declares no type, but neither do the assembler's and the linker's marks. */
    const char *name = elf_string(table->strings, symbol->st_name);
    return name && *name != '$' && *name != '.' && !g_str_has_prefix(name, "__start_") &&
           !g_str_has_prefix(name, "__stop_");
}

static bool read_entry(const struct symbol_index *index, enum table which, size_t number,
                       struct entry *entry)
{
    const struct symbol_table *table = &index->tables[which];
    GElf_Sym symbol;
    uint64_t offset;
    if (!gelf_getsym(table->symbols, (int)number, &symbol) || !is_code(table, &symbol) ||
        !mapped_elf_offset(index->image, symbol.st_value, &offset) || offset > UINT32_MAX)
        return false;
    uint64_t size = symbol.st_size ? symbol.st_size : rest_of_section(table->elf, &symbol);
    *entry = (struct entry){.start = offset,
                            .size = MIN(size, UINT32_MAX),
                            .number = number,
                            .table = which,
                            .sizeless = !symbol.st_size,
                            .global = GELF_ST_BIND(symbol.st_info) != STB_LOCAL};
    return size > 0;
}

/* Adds all of a table or none of it. */
static bool add_table(struct symbol_index *index, enum table which, size_t capacity)
{
    size_t count = index->count;
    if (index->tables[which].count >> NUMBER_BITS)
        return false;
    for (size_t number = 1; number < index->tables[which].count; number++) {
        struct entry entry;
        if (number % SYMBOLS_BETWEEN_DROPS == 0) {
            mapped_elf_drop_pages(index->image);
            mapped_elf_drop_pages(index->debug);
        }
        if (!read_entry(index, which, number, &entry))
            continue;
        if (count == capacity)
            return false;
        index->entries[count++] = entry;
    }
    index->count = count;
    return true;
}

static void find_tables(struct symbol_index *index, uint64_t max_bytes, enum elf_remark *remark)
{
    Elf *elf = index->image->elf;
    struct symbol_table *tables = index->tables;
    tables[TABLE_FULL] = symbol_table_of_type(elf, SHT_SYMTAB);
    if (index->debug) {
        struct symbol_table separate = symbol_table_of_type(index->debug->elf, SHT_SYMTAB);
        if (separate.count > tables[TABLE_FULL].count)
            tables[TABLE_FULL] = separate;
    }
    tables[TABLE_EXPORTS] = symbol_table_of_type(elf, SHT_DYNSYM);
    if (!tables[TABLE_EXPORTS].count)
        tables[TABLE_EXPORTS] = symbol_table_of_segments(elf);

    const Elf_Data *packed = mapped_elf_section_data(index->image, ".gnu_debugdata");
    if (!packed || tables[TABLE_FULL].count)
        return;
    GByteArray *bytes = index->mini_debug_bytes = mini_debug_inflate(packed, max_bytes / 2);
    index->mini_debug = bytes ? elf_memory((char *)bytes->data, bytes->len) : NULL;
    tables[TABLE_MINI_DEBUG] = symbol_table_of_type(index->mini_debug, SHT_SYMTAB);
    if (!tables[TABLE_MINI_DEBUG].count)
        *remark = ELF_REMARK_MINI_DEBUG_UNREADABLE;
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* A label inside a function is no function. */
static void remove_labels(struct symbol_index *index)
{
    uint64_t covered = 0;
    size_t kept = 0;
    for (size_t i = 0; i < index->count; i++) {
        struct entry entry = index->entries[i];
        if (!entry.sizeless)
            covered = MAX(covered, (uint64_t)entry.start + entry.size);
        if (!entry.sizeless || entry.start >= covered)
            index->entries[kept++] = entry;
    }
    index->count = kept;
}

static void sort_or_share(struct symbol_index *index)
{
    if (!sorted_by_checksum)
        sorted_by_checksum = g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree char *checksum = g_compute_checksum_for_data(
        G_CHECKSUM_SHA256, (const guchar *)index->entries, index->count * sizeof(struct entry));
    struct sorted_entries *sorted = g_hash_table_lookup(sorted_by_checksum, checksum);
    if (sorted) {
        g_rc_box_acquire(sorted);
        g_free(index->entries);
    } else {
        qsort(index->entries, index->count, sizeof(struct entry), compare_entries);
        remove_labels(index);
        sorted = g_rc_box_new(struct sorted_entries);
        *sorted = (struct sorted_entries){g_steal_pointer(&checksum),
                                          g_renew(struct entry, index->entries, index->count),
                                          index->count};
        g_hash_table_insert(sorted_by_checksum, sorted->checksum, sorted);
    }
    index->sorted = sorted;
    index->entries = sorted->entries;
    index->count = sorted->count;
}

static void sorted_entries_clear(void *data)
{
    struct sorted_entries *sorted = data;
    g_hash_table_remove(sorted_by_checksum, sorted->checksum);
    g_free(sorted->checksum);
    g_free(sorted->entries);
}

struct symbol_index *symbol_index_new(const struct mapped_elf *image,
                                      const struct mapped_elf *debug, uint64_t max_bytes,
                                      enum elf_remark *remark)
{
    struct symbol_index *index = g_new0(struct symbol_index, 1);
    index->image = image;
    index->debug = debug;
    find_tables(index, max_bytes, remark);

    const struct symbol_table *tables = index->tables;
    size_t capacity = 1;
    for (enum table which = 0; which < TABLES; which++)
        capacity += tables[which].count;
    capacity = MIN(capacity, max_bytes / sizeof(struct entry));
    index->entries = g_new(struct entry, capacity);
    for (enum table which = 0; which < TABLES; which++) {
        if (!add_table(index, which, capacity))
            *remark = ELF_REMARK_SYMBOLS_TOO_LARGE;
        else if (which == TABLE_FULL && tables[which].count > tables[TABLE_EXPORTS].count)
            break; /* it repeats the exports, unless most of it was stripped */
    }
    sort_or_share(index);
    return index;
}

void symbol_index_free(struct symbol_index *index)
{
    if (!index)
        return;
    elf_end(index->mini_debug);
    g_clear_pointer(&index->mini_debug_bytes, g_byte_array_unref);
    g_rc_box_release_full(index->sorted, sorted_entries_clear);
    g_free(index);
}

static size_t count_up_to(const struct symbol_index *index, uint64_t offset)
{
    size_t low = 0;
    for (size_t high = index->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (index->entries[middle].start <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Whether a symbol with no size, the last one before offset, can be trusted to reach it. */
static bool reaches(const struct symbol_index *index, struct cfi *cfi, const struct entry *entry,
                    uint64_t offset)
{
    uint64_t address;
    uint64_t function;
    if (!mapped_elf_address(index->image, offset, &address))
        return false;
    uint64_t symbol = address - (offset - entry->start);
    if (cfi_function_start(cfi, address, &function))
        return function <= symbol;
    return address == symbol || (!index->tables[entry->table].exports_only &&
                                 !cfi_function_start(cfi, symbol, &function));
}

const char *symbol_index_find(const struct symbol_index *index, struct cfi *cfi, uint64_t offset,
                              uint64_t *start)
{
    const struct entry *best = NULL;
    const char *best_name = NULL;
    uint64_t best_rank = UINT64_MAX;
    size_t end = count_up_to(index, offset);
    for (size_t i = end; i-- > 0 && end - i <= MAX_LOOK_BACK;) {
        const struct entry *entry = &index->entries[i];
        if (best && entry->start != best->start)
            break;
        if (offset - entry->start >= entry->size ||
            (entry->sizeless && (entry->start != index->entries[end - 1].start ||
                                 !reaches(index, cfi, entry, offset))))
            continue;
        const struct symbol_table *table = &index->tables[entry->table];
        GElf_Sym symbol;
        const char *name = gelf_getsym(table->symbols, entry->number, &symbol)
                               ? elf_string(table->strings, symbol.st_name)
                               : NULL;
        if (!name)
            continue;
        uint64_t rank = (uint64_t)entry->sizeless << 63 | alias_rank(name, entry->global);
        if (!best || rank < best_rank || (rank == best_rank && strcmp(name, best_name) < 0)) {
            best = entry;
            best_name = name;
            best_rank = rank;
        }
    }
    if (best)
        *start = best->start;
    return best_name;
}
