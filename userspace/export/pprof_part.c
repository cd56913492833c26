/* A part defines what its samples refer to, each thing just before its first use. */
#include <string.h>

#include "base/array.h"
#include "base/gzip_stream.h"
#include "export/pprof.pb-c.h"
#include "export/pprof_tally.h"
#include "export/protobuf.h"

/* Recordings keep offsets and no addresses, so each file gets a range of this size to itself. */
#define MAPPING_SIZE (UINT64_C(1) << 40)

/* The part's own ids, by the code table's numbers. */
struct ids {
    GArray *by_number;
    uint32_t last;
};

struct part {
    const struct pprof *pprof;
    const struct code_table *code;
    struct ids texts, mappings, functions, locations;
    uint32_t label_keys[PPROF_LABELS];
    GString *pending; /* a sample and its new definitions */
};

/* Returns whether the id is new. */
static bool take_id(struct ids *ids, uint32_t number, uint32_t *id)
{
    uint32_t *known = array_number_at(ids->by_number, number);
    bool is_new = number && !*known;
    if (is_new)
        *known = ++ids->last;
    *id = *known;
    return is_new;
}

#define PUT(part, ...) \
    protobuf_append((part)->pending, &(Pb__Pprof__Profile){MESSAGE(profile), __VA_ARGS__}.base)
#define MESSAGE(type) PROTOBUF_C_MESSAGE_INIT(&pb__pprof__##type##__descriptor)

static void put_string(struct part *part, const char *text)
{
    PUT(part, .n_string_table = 1, .string_table = (char **)&text);
}

static uint32_t literal_id(struct part *part, const char *text)
{
    put_string(part, text);
    return ++part->texts.last;
}

static uint32_t text_id(struct part *part, uint32_t text)
{
    uint32_t id;
    if (take_id(&part->texts, text, &id))
        put_string(part, code_table_text(part->code, text));
    return id;
}

static uint32_t mapping_id(struct part *part, uint32_t number)
{
    uint32_t id;
    if (!take_id(&part->mappings, number, &id))
        return id;
    const struct code_module *module = intern_key(part->code->modules, number);
    /* The flags keep pprof from looking for the files to name their code again. */
    Pb__Pprof__Mapping mapping = {MESSAGE(mapping),
                                  .id = id,
                                  .memory_start = id * MAPPING_SIZE,
                                  .memory_limit = (id + 1) * MAPPING_SIZE,
                                  .has_functions = true,
                                  .has_filenames = true,
                                  .has_line_numbers = true,
                                  .has_inline_frames = true};
    mapping.filename = text_id(part, module->path);
    mapping.build_id = text_id(part, module->build_id);
    PUT(part, .mapping = &mapping);
    return id;
}

static uint32_t function_id(struct part *part, uint32_t number)
{
    uint32_t id;
    if (!take_id(&part->functions, number, &id))
        return id;
    const struct code_function *function = intern_key(part->code->functions, number);
    Pb__Pprof__Function message = {MESSAGE(function), .id = id};
    message.name = text_id(part, function->name);
    message.filename = text_id(part, function->file);
    PUT(part, .function = &message);
    return id;
}

static uint32_t location_id(struct part *part, uint32_t number)
{
    uint32_t id;
    if (!take_id(&part->locations, number, &id))
        return id;
    const struct code_location *location = intern_key(part->code->locations, number);
    Pb__Pprof__Line lines[REC_FRAMES_MAX], *pointers[REC_FRAMES_MAX];
    Pb__Pprof__Location message = {MESSAGE(location), .id = id, .line = pointers};
    message.mapping_id = mapping_id(part, location->module);
    message.address = message.mapping_id * MAPPING_SIZE + location->offset % MAPPING_SIZE;
    for (uint32_t inner = location->line; inner; message.n_line++) {
        const struct code_line *line = intern_key(part->code->lines, inner);
        lines[message.n_line] =
            (Pb__Pprof__Line){MESSAGE(line), function_id(part, line->function), line->line};
        pointers[message.n_line] = &lines[message.n_line];
        inner = line->outer;
    }
    PUT(part, .location = &message);
    return id;
}

static void put_sample(struct part *part, uint32_t number)
{
    const struct pprof_key *key = intern_key(part->pprof->keys, number);
    const struct pprof_value *value =
        &g_array_index(part->pprof->values, struct pprof_value, number);
    int64_t values[] = {(int64_t)value->count, (int64_t)value->ns};
    bool counted = part->pprof->kind == STACKS_CPU;
    uint32_t locations[REC_DEPTH_MAX + 1];
    Pb__Pprof__Label labels[PPROF_LABELS], *pointers[PPROF_LABELS];
    Pb__Pprof__Sample sample = {MESSAGE(sample), .location_id = locations, .n_value = 1 + counted,
                                .value = values + !counted, .label = pointers};

    for (uint32_t inner = key->stack; inner;) {
        const struct rec_stack *stack = intern_key(part->code->stacks, inner);
        locations[sample.n_location_id++] = location_id(part, stack->location);
        inner = stack->caller;
    }
    const uint32_t *label_set = intern_key(part->pprof->label_sets, key->label_set);
    for (int i = 0; i < PPROF_LABELS; i++) {
        if (!label_set[i])
            continue;
        labels[i] = (Pb__Pprof__Label){MESSAGE(label), .key = part->label_keys[i]};
        if (i < PPROF_PROCESS)
            labels[i].num = label_set[i];
        else
            labels[i].str = text_id(part, label_set[i]);
        pointers[sample.n_label++] = &labels[i];
    }
    PUT(part, .sample = &sample);
}

/* pprof takes the first mapping for the program's. */
static void put_program(struct part *part)
{
    for (uint32_t number = 1; number <= intern_count(part->code->modules); number++) {
        const struct code_module *module = intern_key(part->code->modules, number);
        const char *name = strrchr(code_table_text(part->code, module->path), '/');
        if (module->code == REC_NATIVE && name && !strstr(name, ".so")) {
            mapping_id(part, number);
            return;
        }
    }
}

static void put_header(struct part *part, struct range covered)
{
    static const char *const type_names[] = {
        [STACKS_CPU] = "cpu", [STACKS_OFFCPU] = "off_cpu", [STACKS_WALL] = "wall"};
    static const char *const label_names[PPROF_LABELS] = {"pid",  "tid",       "process", "thread",
                                                          "unit", "container", "pod",     "state"};
    put_string(part, "");
    for (int i = 0; i < PPROF_LABELS; i++)
        part->label_keys[i] = literal_id(part, label_names[i]);
    Pb__Pprof__ValueType count = PB__PPROF__VALUE_TYPE__INIT, time = count;
    count.type = literal_id(part, "samples");
    count.unit = literal_id(part, "count");
    time.type = literal_id(part, type_names[part->pprof->kind]);
    time.unit = literal_id(part, "nanoseconds");
    Pb__Pprof__ValueType *types[] = {&count, &time};
    bool counted = part->pprof->kind == STACKS_CPU;
    PUT(part, .n_sample_type = 1 + counted, .sample_type = types + !counted,
        .time_nanos = covered.since_ns, .duration_nanos = covered.until_ns - covered.since_ns,
        .period_type = &time, .period = part->pprof->period_ns);
    put_program(part);
}

static size_t write_pending(struct part *part, FILE *out)
{
    size_t size = part->pending->len;
    fwrite(part->pending->str, 1, size, out);
    g_string_truncate(part->pending, 0);
    return size;
}

uint32_t pprof_write_part(const struct pprof *pprof, uint32_t first, struct pprof_limits limits,
                          struct range covered, FILE *out)
{
    g_autoptr(GArray) texts = array_of_numbers(), mappings = array_of_numbers(),
                      functions = array_of_numbers(), locations = array_of_numbers();
    g_autoptr(GString) pending = g_string_new(NULL);
    struct part part = {pprof,          pprof->code,    {texts, 0},        {mappings, 0},
                        {functions, 0}, {locations, 0}, .pending = pending};
    FILE *packed = gzip_stream_open(out);
    put_header(&part, covered);
    size_t bytes = write_pending(&part, packed);
    uint32_t next = first;
    for (; next < pprof_sample_count(pprof); next++) {
        put_sample(&part, next + 1);
        if (next > first && (next - first >= limits.samples || bytes + pending->len > limits.bytes))
            break;
        bytes += write_pending(&part, packed);
    }
    fclose(packed);
    return next;
}
