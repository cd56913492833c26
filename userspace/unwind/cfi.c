#include "unwind/cfi.h"

#include "unwind/code_rules.h"
#include "unwind/dwarf_frames.h"
#include "unwind/go_rules.h"
#include "unwind/machine_code.h"

enum {
    MAX_SECTIONS = 3,
    /* Shorter gaps are mostly padding, and as quick to work out again as to look up. */
    MIN_KEPT_GAP_BYTES = 128,
};

/* The rows of a Go function or of a gap, with starts counted from the extent's. */
struct region {
    struct extent extent;
    GArray *rows;
};

struct cfi {
    Elf *elf;
    const struct pclntab *go;
    bool is_native;
    uint64_t entry;
    struct dwarf_frames *sections[MAX_SECTIONS];
    int section_count;
    GArray *code; /* struct extent */
    struct region go_function;
    struct region short_gap;
    GHashTable *gaps; /* struct region, by its end */
};

static void region_free(void *region)
{
    g_array_unref(((struct region *)region)->rows);
    g_free(region);
}

static bool covers(struct extent extent, uint64_t address)
{
    return address >= extent.start && address < extent.end;
}

static void region_rule(const struct region *region, uint64_t address, struct unwind_rule *rule,
                        uint64_t *end)
{
    const struct unwind_row *rows = &g_array_index(region->rows, struct unwind_row, 0);
    guint low = 0;
    guint high = region->rows->len;
    while (high - low > 1) {
        guint middle = low + (high - low) / 2;
        *(rows[middle].start <= address - region->extent.start ? &low : &high) = middle;
    }
    *rule = rows[low].rule;
    *end = high < region->rows->len ? region->extent.start + rows[high].start : region->extent.end;
}

/* Sections are preferred, as a segment may hold constants beside its code. */
static GArray *find_code(Elf *elf)
{
    GArray *code = g_array_new(FALSE, FALSE, sizeof(struct extent));
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR)
            g_array_append_vals(
                code, &(struct extent){header.sh_addr, header.sh_addr + header.sh_size}, 1);
    if (code->len)
        return code;
    GElf_Phdr segment;
    for (int i = 0; elf_image_next_segment(elf, PT_LOAD, &i, &segment);)
        if (segment.p_flags & PF_X)
            g_array_append_vals(
                code, &(struct extent){segment.p_vaddr, segment.p_vaddr + segment.p_filesz}, 1);
    return code;
}

static void add_section(struct cfi *cfi, struct dwarf_frames *section)
{
    if (section)
        cfi->sections[cfi->section_count++] = section;
}

struct cfi *cfi_new(Elf *elf, Elf *debug, const struct pclntab *go)
{
    struct cfi *cfi = g_new0(struct cfi, 1);
    GElf_Ehdr header = {0};
    cfi->is_native = gelf_getehdr(elf, &header) && machine_code_is_native(&header);
    cfi->elf = elf;
    cfi->go = go;
    cfi->entry = header.e_entry;
    cfi->code = find_code(elf);
    cfi->go_function.rows = rule_rows_new();
    cfi->short_gap.rows = rule_rows_new();
    cfi->gaps = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, region_free);
    add_section(cfi, dwarf_frames_new_eh(elf));
    /* Go's .debug_frame only repeats its function table. */
    if (!go)
        add_section(cfi, dwarf_frames_new_debug(elf));
    if (!go && debug)
        add_section(cfi, dwarf_frames_new_debug(debug));
    return cfi;
}

void cfi_free(struct cfi *cfi)
{
    if (!cfi)
        return;
    for (int i = 0; i < cfi->section_count; i++)
        dwarf_frames_free(cfi->sections[i]);
    g_array_unref(cfi->code);
    g_array_unref(cfi->go_function.rows);
    g_array_unref(cfi->short_gap.rows);
    g_hash_table_unref(cfi->gaps);
    g_free(cfi);
}

static bool load_go_function(struct cfi *cfi, uint64_t address)
{
    struct region *region = &cfi->go_function;
    struct go_function function;
    if (!covers(region->extent, address) && cfi->go &&
        pclntab_function(cfi->go, address, &function) && function.start != region->extent.start) {
        g_array_set_size(region->rows, 0);
        uint32_t size = go_rules(cfi->elf, cfi->go, &function, region->rows);
        region->extent = (struct extent){function.start, function.start + size};
    }
    return covers(region->extent, address);
}

/* The rule that the file itself gives. */
static bool stated_rule(struct cfi *cfi, uint64_t address, struct unwind_rule *rule, uint64_t *end)
{
    if (load_go_function(cfi, address)) {
        region_rule(&cfi->go_function, address, rule, end);
        return true;
    }
    for (int i = 0; i < cfi->section_count; i++)
        if (dwarf_frames_rule(cfi->sections[i], address, rule, end))
            return true;
    return false;
}

static struct unwind_rule rule_outside_gap(void *cfi, uint64_t address)
{
    struct unwind_rule rule;
    uint64_t end;
    return stated_rule(cfi, address, &rule, &end) ? rule : rule_of_kind(UNWIND_NO_RULES);
}

/* From the last start of a described function, at or before address, to the next. */
static struct extent starts_around(const struct cfi *cfi, uint64_t address)
{
    struct extent around = {0, UINT64_MAX};
    struct go_function function;
    if (cfi->go && pclntab_function(cfi->go, address, &function)) {
        around = (struct extent){function.start, function.next};
    } else if (cfi->go) {
        struct extent span;
        pclntab_span(cfi->go, &span.start, &span.end);
        if (address < span.start)
            around.end = span.start;
        else
            around.start = span.end;
    }
    for (int i = 0; i < cfi->section_count; i++)
        around = extent_overlap(around, dwarf_frames_starts_around(cfi->sections[i], address));
    return around;
}

/* If address is not in code, only the extent's end is set: to where the next code starts. */
static bool code_around(const struct cfi *cfi, uint64_t address, struct extent *around)
{
    *around = (struct extent){0, UINT64_MAX};
    for (guint i = 0; i < cfi->code->len; i++) {
        struct extent code = g_array_index(cfi->code, struct extent, i);
        if (covers(code, address)) {
            *around = code;
            return true;
        }
        if (code.start > address)
            around->end = MIN(around->end, code.start);
    }
    return false;
}

static void add_symbols(Elf *elf, const char *table, struct extent gap, GArray *starts)
{
    GElf_Shdr header;
    Elf_Data *data = elf_getdata(elf_image_section(elf, table, &header), NULL);
    GElf_Sym symbol;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || !covers(gap, symbol.st_value))
            continue;
        /* A function's cold part has a symbol, but is jumped to with the frame in place. */
        const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
        if (name && !strstr(name, ".cold"))
            g_array_append_val(starts, symbol.st_value);
    }
}

static const struct region *analyse_gap(struct cfi *cfi, struct extent gap)
{
    g_autoptr(GArray) starts = NULL;
    struct region *region = &cfi->short_gap;
    if (gap.end - gap.start >= MIN_KEPT_GAP_BYTES) {
        region = g_new(struct region, 1);
        *region = (struct region){gap, rule_rows_new()};
        g_hash_table_replace(cfi->gaps, &region->extent.end, region);
        starts = g_array_new(FALSE, FALSE, sizeof(uint64_t));
        add_symbols(cfi->elf, ".dynsym", gap, starts);
        add_symbols(cfi->elf, ".symtab", gap, starts);
        g_array_sort(starts, compare_addresses);
    }
    region->extent = gap;
    g_array_set_size(region->rows, 0);
    struct bare_code code = {.bytes = elf_image_at(cfi->elf, gap.start),
                             .start = gap.start,
                             .program_entry = cfi->entry,
                             .function_starts = starts,
                             .rule_outside = rule_outside_gap,
                             .context = cfi,
                             .unproven = UNWIND_NO_RULES};
    code.bytes.size = MIN(code.bytes.size, gap.end - gap.start);
    code_rules(&code, region->rows);
    return region;
}

/* The rule at an address that the file gives none for. */
static void gap_rule(struct cfi *cfi, uint64_t address, bool follows_stated,
                     struct unwind_rule *rule, uint64_t *end)
{
    struct extent gap;
    bool is_code = code_around(cfi, address, &gap);
    gap = extent_overlap(gap, starts_around(cfi, address));
    if (!is_code) {
        *rule = rule_of_kind(UNWIND_NO_RULES);
        *end = gap.end;
        return;
    }
    const struct region *region = g_hash_table_lookup(cfi->gaps, &gap.end);
    if (cfi->short_gap.extent.end == gap.end)
        region = &cfi->short_gap;
    if (!region || !covers(region->extent, address)) {
        if (follows_stated)
            gap.start = address;
        for (uint64_t next; gap.start < address && stated_rule(cfi, gap.start, rule, &next);)
            gap.start = MIN(next, address);
        region = analyse_gap(cfi, gap);
    }
    region_rule(region, address, rule, end);
}

void cfi_rows(struct cfi *cfi, uint64_t address, uint32_t size, GArray *rows)
{
    g_autoptr(GArray) found = rule_rows_new();
    bool is_stated = false;
    for (uint64_t at = address, end; at - address < size; at = end) {
        /* The code of another architecture has other register numbers and frame records. */
        struct unwind_rule rule = rule_of_kind(UNWIND_UNSUPPORTED);
        end = UINT64_MAX;
        bool follows_stated = is_stated;
        if (cfi->is_native && !(is_stated = stated_rule(cfi, at, &rule, &end)))
            gap_rule(cfi, at, follows_stated, &rule, &end);
        rule_rows_add(found, at - address, rule);
        if (end <= at)
            break;
    }
    g_array_append_vals(rows, found->data, found->len);
}

bool cfi_function_start(struct cfi *cfi, uint64_t address, uint64_t *start)
{
    if (load_go_function(cfi, address)) {
        *start = cfi->go_function.extent.start;
        return true;
    }
    for (int i = 0; i < cfi->section_count; i++) {
        struct unwind_rule rule;
        uint64_t end;
        if (dwarf_frames_rule(cfi->sections[i], address, &rule, &end)) {
            *start = dwarf_frames_starts_around(cfi->sections[i], address).start;
            return true;
        }
    }
    return false;
}
