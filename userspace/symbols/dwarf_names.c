#include "symbols/dwarf_names.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "symbols/by_address.h"
#include "symbols/dwarf_function_name.h"
#include "symbols/dwarf_lines.h"

enum {
    MAX_DEPTH = 512,
    MAX_LOOK_BACK = 16,
    UNITS_BETWEEN_DROPS = 32,
    /*
     * libdw keeps every line table that it has read until it is closed. So it is opened anew after
     * this many rows, or more where the units' headers would cost more than the rows did.
     */
    ROWS_BETWEEN_OPENINGS = 16384,
    ROWS_PER_UNIT = 16,
    PATH_BLOCK_BYTES = 4096,
};

/* Code, and the offset of the unit or function that describes it. */
struct span {
    uint64_t start;
    uint32_t size;
    uint32_t die;
};

struct unit_index {
    GArray *functions; /* struct span */
    struct dwarf_lines *lines;
    /* The lines of discarded functions start at 0, and libdw mixes them with those of real code. */
    uint64_t discarded_end;
};

struct dwarf_names {
    const struct mapped_elf *image, *alt_image;
    Dwarf *dwarf;
    Dwarf *alt;
    size_t unit_count, rows_read;
    GStringChunk *paths;
    GArray *units; /* struct span */
    bool all_units_listed;
    GHashTable *indexes; /* struct unit_index, by the unit's offset */
};

static void add_span(GArray *spans, uint64_t start, uint64_t size, Dwarf_Off die)
{
    /* A linker leaves the code that it discarded at address 0 or 1. */
    if (start > 1 && size && size <= UINT32_MAX && die <= UINT32_MAX)
        g_array_append_vals(spans, &(struct span){start, size, die}, 1);
}

/* Returns how far the entry's discarded code reaches. */
static uint64_t add_spans_of(GArray *spans, Dwarf_Die *die)
{
    uint64_t discarded_end = 0;
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
        add_span(spans, start, end - start, dwarf_dieoffset(die));
        if (!start)
            discarded_end = MAX(discarded_end, end);
    }
    return discarded_end;
}

/* Where several units have a copy of an inline function, the linker kept the first. */
static bool find_die(Dwarf *dwarf, const GArray *spans, uint64_t address, Dwarf_Die *die)
{
    const struct span *all = (const struct span *)spans->data;
    size_t end = count_up_to(all, spans->len, sizeof(*all), address);
    for (size_t i = end; i-- > 0 && end - i <= MAX_LOOK_BACK;) {
        if (address - all[i].start >= all[i].size)
            continue;
        while (i && all[i - 1].start == all[i].start && address - all[i].start < all[i - 1].size)
            i--;
        return dwarf_offdie(dwarf, all[i].die, die);
    }
    return false;
}

/* libdw reads the header of every unit before the one it wants, which maps most of the file. */
static bool next_unit(struct dwarf_names *names, Dwarf_CU **unit, Dwarf_Die *die, size_t number)
{
    if (number % UNITS_BETWEEN_DROPS == UNITS_BETWEEN_DROPS - 1)
        mapped_elf_drop_pages(names->image);
    return dwarf_get_units(names->dwarf, *unit, unit, NULL, NULL, die, NULL) == 0;
}

static bool open_anew(struct dwarf_names *names)
{
    dwarf_end(names->dwarf);
    dwarf_end(names->alt);
    const struct mapped_elf *alt = names->alt_image;
    names->dwarf = dwarf_begin_elf(names->image->elf, DWARF_C_READ, NULL);
    names->alt = alt ? dwarf_begin_elf(alt->elf, DWARF_C_READ, NULL) : NULL;
    names->unit_count = names->rows_read = 0;
    mapped_elf_drop_pages(names->image);
    if (!names->dwarf || (alt && !names->alt))
        return false;
    if (alt)
        dwarf_setalt(names->dwarf, names->alt);

    Dwarf_CU *unit = NULL;
    Dwarf_Die die;
    while (next_unit(names, &unit, &die, names->unit_count))
        names->unit_count++;
    return names->unit_count;
}

static void list_units_by_aranges(struct dwarf_names *names)
{
    Dwarf_Aranges *ranges;
    size_t count;
    if (dwarf_getaranges(names->dwarf, &ranges, &count))
        return;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Addr start;
        Dwarf_Word size;
        Dwarf_Off die;
        if (!dwarf_getarangeinfo(dwarf_onearange(ranges, i), &start, &size, &die))
            add_span(names->units, start, size, die);
    }
    g_array_sort(names->units, compare_addresses);
}

/* clang writes no .debug_aranges, so that table may cover some of a program or none. */
static void list_other_units(struct dwarf_names *names)
{
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < names->units->len; i++)
        g_hash_table_add(listed, GUINT_TO_POINTER(g_array_index(names->units, struct span, i).die));
    Dwarf_CU *unit = NULL;
    Dwarf_Die die;
    for (size_t number = 0; next_unit(names, &unit, &die, number); number++)
        if (die.addr && !g_hash_table_contains(listed, GUINT_TO_POINTER(dwarf_dieoffset(&die))))
            add_spans_of(names->units, &die);
    g_array_sort(names->units, compare_addresses);
    names->all_units_listed = true;
}

static bool find_unit(struct dwarf_names *names, uint64_t address, Dwarf_Die *unit)
{
    if (find_die(names->dwarf, names->units, address, unit))
        return true;
    if (names->all_units_listed)
        return false;
    list_other_units(names);
    return find_die(names->dwarf, names->units, address, unit);
}

/* Functions can be anywhere in the tree: in namespaces, in types, and in other functions. */
static struct unit_index *index_unit(const Dwarf_Die *unit)
{
    struct unit_index *index = g_new0(struct unit_index, 1);
    index->functions = g_array_new(FALSE, FALSE, sizeof(struct span));
    Dwarf_Die path[MAX_DEPTH] = {*unit};
    int depth = dwarf_child(&path[0], &path[1]) == 0;
    while (depth > 0) {
        Dwarf_Die *die = &path[depth];
        int tag = dwarf_tag(die);
        uint64_t discarded = tag == DW_TAG_subprogram ? add_spans_of(index->functions, die) : 0;
        index->discarded_end = MAX(index->discarded_end, discarded);
        bool may_hold_functions = tag != DW_TAG_inlined_subroutine &&
                                  tag != DW_TAG_enumeration_type &&
                                  !dwarf_hasattr(die, DW_AT_declaration);
        if (may_hold_functions && depth + 1 < MAX_DEPTH && dwarf_child(die, die + 1) == 0)
            depth++;
        else
            while (depth > 0 && dwarf_siblingof(&path[depth], &path[depth]) != 0)
                depth--;
    }
    g_array_sort(index->functions, compare_addresses);
    return index;
}

static void free_unit_index(void *index)
{
    g_array_unref(((struct unit_index *)index)->functions);
    dwarf_lines_free(((struct unit_index *)index)->lines);
    g_free(index);
}

static const struct unit_index *index_of(struct dwarf_names *names, Dwarf_Die *unit)
{
    void *key = GUINT_TO_POINTER(dwarf_dieoffset(unit));
    struct unit_index *index = g_hash_table_lookup(names->indexes, key);
    if (!index) {
        index = index_unit(unit);
        index->lines = dwarf_lines_new(unit, names->paths, &names->rows_read);
        g_hash_table_insert(names->indexes, key, index);
    }
    return index;
}

/* Moves scope to the call inlined into it at address, through any blocks between the two. */
static bool enter_inlined_call(Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die die;
    for (int end = dwarf_child(scope, &die); !end;) {
        int tag = dwarf_tag(&die);
        bool inside = (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
                      dwarf_haspc(&die, address) > 0;
        if (inside && tag == DW_TAG_inlined_subroutine) {
            *scope = die;
            return true;
        }
        end = inside ? dwarf_child(&die, &die) : dwarf_siblingof(&die, &die);
    }
    return false;
}

static const char *full_path(Dwarf_Die *unit, const char *file, GStringChunk *strings)
{
    Dwarf_Attribute attribute;
    const char *directory = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
    if (!file || *file == '/' || !directory || *directory != '/')
        return file;
    g_autofree char *path = g_build_filename(directory, file, NULL);
    return g_string_chunk_insert(strings, path);
}

static void place_at_call(struct source_frame *frame, Dwarf_Die *unit,
                          const struct dwarf_lines *lines, Dwarf_Die *call, GStringChunk *strings)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    if (!dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &value))
        frame->line = value;
    if (!dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &value))
        frame->file = full_path(unit, dwarf_lines_file(lines, value), strings);
}

void dwarf_names_find(struct dwarf_names *names, uint64_t address, GArray *frames,
                      GStringChunk *strings)
{
    Dwarf_Die unit;
    Dwarf_Die scope;
    if (!find_unit(names, address, &unit))
        return;
    const struct unit_index *index = index_of(names, &unit);

    struct source_frame frame = {0};
    if (find_die(names->dwarf, index->functions, address, &scope)) {
        frame.function = dwarf_function_name(&unit, &scope, strings);
        while (frames->len + 1 < ELF_MAX_FRAMES && enter_inlined_call(&scope, address)) {
            place_at_call(&frame, &unit, index->lines, &scope, strings);
            g_array_append_val(frames, frame);
            const char *function = dwarf_function_name(&unit, &scope, strings);
            frame = (struct source_frame){.function = function ? function : ""};
        }
    }
    if (address > index->discarded_end)
        frame.file =
            full_path(&unit, dwarf_lines_find(index->lines, address, &frame.line), strings);
    g_array_append_val(frames, frame);
}

bool dwarf_names_tidy(struct dwarf_names *names)
{
    return names->rows_read <= MAX(ROWS_BETWEEN_OPENINGS, ROWS_PER_UNIT * names->unit_count) ||
           open_anew(names);
}

struct dwarf_names *dwarf_names_new(const struct mapped_elf *image, const struct mapped_elf *alt)
{
    struct dwarf_names *names = g_new0(struct dwarf_names, 1);
    names->image = image;
    names->alt_image = alt;
    names->paths = g_string_chunk_new(PATH_BLOCK_BYTES);
    names->units = g_array_new(FALSE, FALSE, sizeof(struct span));
    names->indexes = g_hash_table_new_full(NULL, NULL, NULL, free_unit_index);
    if (!open_anew(names)) {
        dwarf_names_free(names);
        return NULL;
    }
    list_units_by_aranges(names);
    return names;
}

void dwarf_names_free(struct dwarf_names *names)
{
    if (!names)
        return;
    g_hash_table_unref(names->indexes);
    g_array_unref(names->units);
    g_string_chunk_free(names->paths);
    dwarf_end(names->dwarf);
    dwarf_end(names->alt);
    g_free(names);
}
