#include "recording/definitions.h"

enum {
    STRING_BLOCK_BYTES = 64 << 10,
    TABLE_STEP = 256,
    LOCATION_GROWTH = 8, /* at most, from its record to its frames */
};

/* A string or a location. */
struct deferred {
    void *at; /* its record, until it is decoded */
    uint32_t size;
    bool is_record;
};

struct decoded_location {
    struct rec_location location;
    struct source_frame frames[];
};

static uint32_t get_reference(const struct definitions *known, struct cursor *in,
                              enum chunk_type type)
{
    return get_within(in, 0, definitions_count(known, type));
}

static struct deferred *deferred_of(const struct definitions *known, enum chunk_type type,
                                    uint32_t number)
{
    return &g_array_index(definitions_of(known, type), struct deferred, number);
}

static struct cursor record_of(const struct deferred *deferred)
{
    return (struct cursor){deferred->at, (const uint8_t *)deferred->at + deferred->size, false};
}

static const char *get_defined_string(struct definitions *known, struct cursor *in)
{
    struct deferred *string =
        deferred_of(known, CHUNK_STRINGS, get_reference(known, in, CHUNK_STRINGS));
    if (string->is_record) {
        struct cursor record = record_of(string);
        const char *text = get_string(&record, known->strings);
        in->bad |= record.bad;
        if (record.bad)
            return NULL;
        *string = (struct deferred){.at = (char *)text};
    }
    return string->at;
}

static void decode_cgroup(struct definitions *known, struct cursor *in, struct rec_cgroup *out)
{
    out->path = get_string(in, known->strings);
    out->unit = get_string(in, known->strings);
    out->container_id = get_string(in, known->strings);
    out->container_name = get_string(in, known->strings);
    out->pod_uid = get_string(in, known->strings);
    out->pod_name = get_string(in, known->strings);
    out->pod_namespace = get_string(in, known->strings);
}

static void decode_thread(struct definitions *known, struct cursor *in, struct rec_thread *out)
{
    out->pid = get_u32(in);
    out->tid = get_u32(in);
    out->parent_pid = get_u32(in);
    out->cgroup = get_reference(known, in, CHUNK_CGROUPS);
    out->process_start_ns = get_number(in);
    out->start_ns = out->process_start_ns + get_signed(in);
    out->process_name = get_string(in, known->strings);
    out->name = get_string(in, known->strings);
    out->priority = (int32_t)get_signed(in);
    out->bystander = has_more(in) && get_number(in) & THREAD_BYSTANDER;
}

static void decode_module(struct definitions *known, struct cursor *in, struct rec_module *out)
{
    uint64_t code = get_number(in);
    out->code = code <= REC_INTERPRETED ? (enum rec_code)code : REC_NATIVE;
    out->path = get_string(in, known->strings);
    out->build_id = get_string(in, known->strings);
    out->has_shift = has_more(in) && get_number(in);
    out->shift = has_more(in) ? get_signed(in) : 0;
}

static struct rec_location *decode_location(struct definitions *known, struct cursor in)
{
    struct rec_location location = {.module = get_reference(known, &in, CHUNK_MODULES)};
    location.function_offset = get_number(&in);
    location.offset = location.function_offset + get_signed(&in);
    uint32_t count = location.frame_count =
        get_count(&in, MIN(REC_FRAMES_MAX, (in.end - in.at) / 3));
    struct decoded_location *out = g_malloc(sizeof(*out) + count * sizeof(*out->frames));
    g_ptr_array_add(known->memory, out);
    location.frames = out->frames;
    for (uint32_t i = 0; i < count; i++) {
        out->frames[i].function = get_defined_string(known, &in) ?: "";
        out->frames[i].file = get_defined_string(known, &in);
        out->frames[i].line = get_u32(&in);
    }
    known->met_bad_record |= in.bad;
    out->location = in.bad ? (struct rec_location){0} : location;
    return &out->location;
}

struct rec_location *definitions_location(struct definitions *definitions, uint32_t number)
{
    struct deferred *location = deferred_of(definitions, CHUNK_LOCATIONS, number);
    if (location->is_record)
        *location = (struct deferred){.at = decode_location(definitions, record_of(location))};
    return location->at;
}

void definitions_check_locations(struct definitions *definitions)
{
    GArray *table = definitions_of(definitions, CHUNK_LOCATIONS);
    for (uint32_t number = 1; number < table->len; number++) {
        definitions_location(definitions, number);
        if (definitions->met_bad_record)
            g_array_set_size(table, number);
    }
}

static void decode_stack(struct definitions *known, struct cursor *in, uint32_t number,
                         struct rec_stack *out)
{
    out->caller = number - get_within(in, 1, number);
    out->location = get_within(in, 1, definitions_count(known, CHUNK_LOCATIONS));
    uint16_t *depths = (void *)known->depths->data;
    if (!in->bad)
        depths[number] = within(in, depths[out->caller] + 1, 1, REC_DEPTH_MAX);
}

static void decode(struct definitions *known, enum chunk_type type, struct cursor *in,
                   uint32_t number, void *out)
{
    if (type == CHUNK_STACKS)
        decode_stack(known, in, number, out);
    else if (type == CHUNK_STRINGS || type == CHUNK_LOCATIONS)
        *(struct deferred *)out = (struct deferred){(void *)in->at, in->end - in->at, true};
    else if (type == CHUNK_CGROUPS)
        decode_cgroup(known, in, out);
    else if (type == CHUNK_THREADS)
        decode_thread(known, in, out);
    else
        decode_module(known, in, out);
}

/* In the order of their chunk types. */
static const size_t entry_sizes[DEFINITION_KINDS] = {
    sizeof(struct deferred),   sizeof(struct rec_cgroup), sizeof(struct rec_thread),
    sizeof(struct rec_module), sizeof(struct deferred),   sizeof(struct rec_stack),
};

static GArray *new_table(size_t size)
{
    GArray *table = g_array_new(false, false, size);
    memset(g_array_set_size(table, 1)->data, 0, size);
    return table;
}

void definitions_init(struct definitions *definitions)
{
    *definitions = (struct definitions){.depths = new_table(sizeof(uint16_t)),
                                        .strings = g_string_chunk_new(STRING_BLOCK_BYTES),
                                        .memory = g_ptr_array_new_with_free_func(g_free)};
    for (int kind = 0; kind < DEFINITION_KINDS; kind++)
        definitions->tables[kind] = new_table(entry_sizes[kind]);
}

void definitions_clear(struct definitions *definitions)
{
    for (int kind = 0; kind < DEFINITION_KINDS; kind++)
        g_array_unref(definitions->tables[kind]);
    g_array_unref(definitions->depths);
    g_string_chunk_free(definitions->strings);
    g_ptr_array_unref(definitions->memory);
}

/* Counts what the records will take once all of them are decoded. */
static uint64_t cost_of(enum chunk_type type, uint64_t count, uint64_t bytes)
{
    uint64_t entries = count * entry_sizes[type - CHUNK_STRINGS];
    if (type == CHUNK_LOCATIONS)
        return entries + count * sizeof(struct decoded_location) + bytes * (1 + LOCATION_GROWTH);
    return entries + (type == CHUNK_STRINGS ? 2 * bytes : bytes);
}

bool definitions_load(struct definitions *definitions, enum chunk_type type, struct cursor in)
{
    GArray *table = definitions_of(definitions, type);
    uint32_t first = table->len, number = first;
    /* After a lost chunk, the records of later ones would take the wrong numbers. */
    if (get_number(&in) != first || definitions_are_full(definitions))
        return false;
    size_t bytes = in.end - in.at, size = entry_sizes[type - CHUNK_STRINGS];
    if (bytes && (type == CHUNK_STRINGS || type == CHUNK_LOCATIONS)) {
        uint8_t *kept = g_memdup2(in.at, bytes);
        g_ptr_array_add(definitions->memory, kept);
        in = (struct cursor){kept, kept + bytes, false};
    }
    while (has_more(&in)) {
        if (number == table->len) {
            g_array_set_size(table, number + TABLE_STEP);
            if (type == CHUNK_STACKS)
                g_array_set_size(definitions->depths, table->len);
        }
        struct cursor record = get_record(&in);
        decode(definitions, type, &record, number, table->data + number * size);
        in.bad |= record.bad;
        number += !in.bad;
    }
    definitions->bytes += cost_of(type, number - first, bytes);
    g_array_set_size(table, definitions_are_full(definitions) ? first : number);
    return !in.bad && !definitions_are_full(definitions);
}
