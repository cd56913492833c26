#include "symbols/pclntab.h"

#include <string.h>

#include "symbols/pclntab_locate.h"

/* A function's record: 32-bit fields, then four bytes, then its pcdata and funcdata offsets. */
enum field {
    FIELD_NAME = 1,
    FIELD_HEIGHTS = 4,
    FIELD_FILES,
    FIELD_LINES,
    FIELD_PCDATA_COUNT,
    FIELD_UNIT,
};

enum {
    FLAG_TOP_FRAME = 1,
    FLAG_WRITES_SP = 2,
    PCDATA_INLINE_INDEX = 2,
    FUNCDATA_INLINE_TREE = 3,
    MAX_INLINE_DEPTH = 128,
};

/* Sizes and offsets that Go 1.20 changed. */
struct layout {
    uint8_t record_size;
    uint8_t call_size;
    uint8_t call_name;
    uint8_t call_site;
};
static const struct layout layout_1_18 = {40, 20, 12, 16};
static const struct layout layout_1_20 = {44, 16, 4, 8};

struct pclntab {
    const struct layout *layout;
    struct bytes names, units, files, values, funcdata;
    /* Pairs of a start and a record's offset, sorted; then the end of the code; then the records.
     */
    struct bytes functions;
    uint64_t count;
    uint64_t text;
    uint32_t instruction_unit;
};

static uint32_t u32_at(struct bytes bytes, uint64_t index)
{
    return bytes_number(bytes, 4 * index, 4);
}

static struct bytes part(struct bytes table, uint64_t word)
{
    return bytes_from(table, bytes_number(table, 8 * word, 8));
}

struct pclntab *pclntab_new(Elf *elf)
{
    struct pclntab_location found;
    if (!pclntab_locate(elf, &found))
        return NULL;
    struct pclntab table = {
        .layout = found.since_1_20 ? &layout_1_20 : &layout_1_18,
        .names = part(found.table, PCLNTAB_NAMES),
        .units = part(found.table, PCLNTAB_UNITS),
        .files = part(found.table, PCLNTAB_FILES),
        .values = part(found.table, PCLNTAB_VALUES),
        .funcdata = found.funcdata,
        .functions = part(found.table, PCLNTAB_FUNCTIONS),
        .count = bytes_number(found.table, 8UL * PCLNTAB_FUNCTION_COUNT, 8),
        .text = found.text,
        .instruction_unit = bytes_number(found.table, 6, 1),
    };
    if (!table.count || table.count >= table.functions.size / 8 || !table.instruction_unit ||
        table.text > INT64_MAX)
        return NULL;
    return g_memdup2(&table, sizeof(table));
}

void pclntab_free(struct pclntab *table)
{
    g_free(table);
}

/* NULL unless a whole string, not empty, starts at offset. */
static const char *string_at(struct bytes strings, uint32_t offset)
{
    struct bytes rest = bytes_from(strings, offset);
    if (!rest.size || !rest.data[0] || (offset && rest.data[-1]) ||
        !memchr(rest.data, 0, rest.size))
        return NULL;
    return (const char *)rest.data;
}

static uint64_t start_of(const struct pclntab *table, uint64_t index)
{
    return table->text + u32_at(table->functions, 2 * index);
}

static struct bytes record_of(const struct pclntab *table, uint64_t index)
{
    return bytes_from(table->functions, u32_at(table->functions, 2 * index + 1));
}

static bool find_index(const struct pclntab *table, uint64_t address, uint64_t *index)
{
    uint64_t low = 0;
    uint64_t high = table->count;
    if (address < start_of(table, low) || address >= start_of(table, high))
        return false;
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        *(start_of(table, middle) <= address ? &low : &high) = middle;
    }
    *index = low;
    return true;
}

/* A value that varies along a function's code, stored as changes of the value and the place. */
struct run {
    struct bytes rest;
    uint32_t unit;
    uint64_t end;
    int32_t value;
};

static struct run runs_at(const struct pclntab *table, uint32_t offset)
{
    return (struct run){.rest = bytes_from(table->values, offset ? offset : UINT64_MAX),
                        .unit = table->instruction_unit,
                        .value = -1};
}

static uint32_t take_varint(struct bytes *bytes)
{
    uint32_t value = 0;
    for (unsigned shift = 0; shift < 32 && bytes->size; shift += 7) {
        uint32_t byte = *bytes->data++;
        bytes->size--;
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    return 0;
}

static bool next_run(struct run *run)
{
    uint32_t zigzag = take_varint(&run->rest);
    if (!zigzag && run->end)
        return false;
    uint64_t length = take_varint(&run->rest);
    run->value = (int32_t)((uint32_t)run->value + (-(zigzag & 1) ^ (zigzag >> 1)));
    run->end += length * run->unit;
    return length;
}

/* -1 if there is none at that offset into the function. */
static int32_t value_at(const struct pclntab *table, uint32_t values, uint64_t offset)
{
    for (struct run run = runs_at(table, values); next_run(&run);)
        if (offset < run.end)
            return run.value;
    return -1;
}

static struct source_frame frame_at(const struct pclntab *table, struct bytes record, uint32_t name,
                                    uint64_t offset)
{
    struct source_frame frame = {.function = string_at(table->names, name)};
    int32_t file = value_at(table, u32_at(record, FIELD_FILES), offset);
    int32_t line = value_at(table, u32_at(record, FIELD_LINES), offset);
    uint64_t slot = (uint64_t)u32_at(record, FIELD_UNIT) + file;
    if (file >= 0 && slot < table->units.size / 4)
        frame.file = string_at(table->files, u32_at(table->units, slot));
    frame.line = MAX(line, 0);
    return frame;
}

/* Inserts the frames at position, from the innermost out. False if the table makes no sense. */
static bool insert_frames(const struct pclntab *table, struct bytes record, uint64_t offset,
                          GArray *frames, guint position)
{
    const struct layout *layout = table->layout;
    struct bytes extras = bytes_from(record, layout->record_size);
    uint64_t pcdata_count = u32_at(record, FIELD_PCDATA_COUNT);
    uint32_t indexes = pcdata_count > PCDATA_INLINE_INDEX ? u32_at(extras, PCDATA_INLINE_INDEX) : 0;
    struct bytes tree = {0};
    if (bytes_number(record, layout->record_size - 1, 1) > FUNCDATA_INLINE_TREE)
        tree = bytes_from(table->funcdata, u32_at(extras, pcdata_count + FUNCDATA_INLINE_TREE));

    for (int depth = 0; depth < MAX_INLINE_DEPTH; depth++) {
        int32_t index = value_at(table, indexes, offset);
        struct bytes call = bytes_from(tree, (uint64_t)index * layout->call_size);
        uint32_t name =
            index < 0 ? u32_at(record, FIELD_NAME) : bytes_number(call, layout->call_name, 4);
        struct source_frame frame = frame_at(table, record, name, offset);
        if (!frame.function || (index >= 0 && call.size < layout->call_size))
            return false;
        g_array_insert_val(frames, position, frame);
        if (index < 0)
            return true;
        offset = bytes_number(call, layout->call_site, 4);
    }
    return false;
}

bool pclntab_name(const struct pclntab *table, uint64_t address, uint64_t *start, GArray *frames)
{
    uint64_t index;
    if (!find_index(table, address, &index))
        return false;
    struct bytes record = record_of(table, index);
    uint64_t offset = address - start_of(table, index);
    struct source_frame bare = {.function = string_at(table->names, u32_at(record, FIELD_NAME))};
    /* Only the heights tell where a function ends, and C code may follow it. */
    if (!bare.function || value_at(table, u32_at(record, FIELD_HEIGHTS), offset) < 0)
        return false;
    guint position = frames->len;
    if (!insert_frames(table, record, offset, frames, position)) {
        g_array_set_size(frames, position);
        g_array_append_val(frames, bare);
    }
    *start = start_of(table, index);
    return true;
}

void pclntab_span(const struct pclntab *table, uint64_t *start, uint64_t *end)
{
    *start = start_of(table, 0);
    *end = start_of(table, table->count);
}

bool pclntab_function(const struct pclntab *table, uint64_t address, struct go_function *function)
{
    uint64_t index;
    if (!find_index(table, address, &index))
        return false;
    struct bytes record = record_of(table, index);
    const char *name = string_at(table->names, u32_at(record, FIELD_NAME));
    uint64_t flags = bytes_number(record, table->layout->record_size - 3, 1);
    *function = (struct go_function){
        .name = name ? name : "",
        .start = start_of(table, index),
        .next = start_of(table, index + 1),
        .is_top = flags & FLAG_TOP_FRAME,
        .writes_sp = flags & FLAG_WRITES_SP,
        .heights = u32_at(record, FIELD_HEIGHTS),
    };
    return true;
}

void pclntab_heights(const struct pclntab *table, const struct go_function *function,
                     GArray *heights)
{
    uint64_t room = function->next - function->start;
    uint64_t end = 0;
    for (struct run run = runs_at(table, function->heights); end < room && next_run(&run);) {
        end = MIN(run.end, room);
        struct go_height height = {end, run.value};
        g_array_append_val(heights, height);
    }
}

bool pclntab_has_callbacks(const struct pclntab *table)
{
    static const char wrapper[] = "\0_cgoexp_";
    size_t size = table->names.size - MIN(table->names.size, table->units.size);
    return size && memmem(table->names.data, size, wrapper, sizeof(wrapper) - 1);
}
