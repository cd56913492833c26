#include "recording/definitions.h"

enum {
    STRING_BLOCK_BYTES = 64 << 10,
    FRAME_BLOCK_COUNT = 8 * REC_FRAMES_MAX,
};

union definition {
    const char *string;
    struct rec_cgroup cgroup;
    struct rec_thread thread;
    struct rec_module module;
    struct rec_location location;
    struct rec_stack stack;
};

static uint32_t get_reference(const struct definitions *known, struct cursor *in,
                              enum chunk_type type)
{
    return get_within(in, 0, definitions_count(known, type));
}

static const char *get_defined_string(const struct definitions *known, struct cursor *in)
{
    uint32_t number = get_reference(known, in, CHUNK_STRINGS);
    return g_array_index(definitions_of(known, CHUNK_STRINGS), const char *, number);
}

static void decode_string(struct definitions *known, struct cursor *in, union definition *out)
{
    out->string = get_string(in, known->strings);
}

static void decode_cgroup(struct definitions *known, struct cursor *in, union definition *out)
{
    out->cgroup.path = get_string(in, known->strings);
    out->cgroup.unit = get_string(in, known->strings);
    out->cgroup.container_id = get_string(in, known->strings);
    out->cgroup.container_name = get_string(in, known->strings);
    out->cgroup.pod_uid = get_string(in, known->strings);
    out->cgroup.pod_name = get_string(in, known->strings);
    out->cgroup.pod_namespace = get_string(in, known->strings);
}

static void decode_thread(struct definitions *known, struct cursor *in, union definition *out)
{
    out->thread.pid = get_u32(in);
    out->thread.tid = get_u32(in);
    out->thread.parent_pid = get_u32(in);
    out->thread.cgroup = get_reference(known, in, CHUNK_CGROUPS);
    out->thread.process_start_ns = get_number(in);
    out->thread.start_ns = out->thread.process_start_ns + get_signed(in);
    out->thread.process_name = get_string(in, known->strings);
    out->thread.name = get_string(in, known->strings);
    out->thread.priority = (int32_t)get_signed(in);
    out->thread.bystander = has_more(in) && get_number(in) & THREAD_BYSTANDER;
}

static void decode_module(struct definitions *known, struct cursor *in, union definition *out)
{
    uint64_t code = get_number(in);
    out->module.code = code <= REC_INTERPRETED ? (enum rec_code)code : REC_NATIVE;
    out->module.path = get_string(in, known->strings);
    out->module.build_id = get_string(in, known->strings);
    out->module.has_shift = has_more(in) && get_number(in);
    out->module.shift = has_more(in) ? get_signed(in) : 0;
}

static struct source_frame *allocate_frames(struct definitions *known, uint32_t count)
{
    if (!known->free_frames || count > known->free_frame_count) {
        known->free_frames = g_new(struct source_frame, FRAME_BLOCK_COUNT);
        known->free_frame_count = FRAME_BLOCK_COUNT;
        known->bytes += FRAME_BLOCK_COUNT * sizeof(struct source_frame);
        g_ptr_array_add(known->frame_blocks, known->free_frames);
    }
    known->free_frames += count;
    known->free_frame_count -= count;
    return known->free_frames - count;
}

static void decode_location(struct definitions *known, struct cursor *in, union definition *out)
{
    out->location.module = get_reference(known, in, CHUNK_MODULES);
    out->location.function_offset = get_number(in);
    out->location.offset = out->location.function_offset + get_signed(in);
    out->location.frame_count = get_count(in, REC_FRAMES_MAX);
    struct source_frame *frames = allocate_frames(known, out->location.frame_count);
    for (uint32_t i = 0; i < out->location.frame_count; i++) {
        const char *function = get_defined_string(known, in);
        frames[i].function = function ? function : "";
        frames[i].file = get_defined_string(known, in);
        frames[i].line = get_u32(in);
    }
    out->location.frames = frames;
}

static void decode_stack(struct definitions *known, struct cursor *in, union definition *out)
{
    uint32_t number = known->depths->len;
    out->stack.caller = number - get_within(in, 1, number);
    out->stack.location = get_within(in, 1, definitions_count(known, CHUNK_LOCATIONS));
    if (in->bad)
        return;
    uint16_t depth = g_array_index(known->depths, uint16_t, out->stack.caller) + 1;
    if (within(in, depth, 1, REC_DEPTH_MAX))
        g_array_append_val(known->depths, depth);
}

/* In the order of their chunk types. */
static const struct {
    size_t size;
    void (*decode)(struct definitions *known, struct cursor *in, union definition *out);
} kinds[DEFINITION_KINDS] = {
    {sizeof(const char *), decode_string},          {sizeof(struct rec_cgroup), decode_cgroup},
    {sizeof(struct rec_thread), decode_thread},     {sizeof(struct rec_module), decode_module},
    {sizeof(struct rec_location), decode_location}, {sizeof(struct rec_stack), decode_stack},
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
                                        .frame_blocks = g_ptr_array_new_with_free_func(g_free)};
    for (int kind = 0; kind < DEFINITION_KINDS; kind++)
        definitions->tables[kind] = new_table(kinds[kind].size);
}

void definitions_clear(struct definitions *definitions)
{
    for (int kind = 0; kind < DEFINITION_KINDS; kind++)
        g_array_unref(definitions->tables[kind]);
    g_array_unref(definitions->depths);
    g_string_chunk_free(definitions->strings);
    g_ptr_array_unref(definitions->frame_blocks);
}

bool definitions_load(struct definitions *definitions, enum chunk_type type, struct cursor in)
{
    GArray *table = definitions_of(definitions, type);
    /* After a lost chunk, the records of later ones would take the wrong numbers. */
    if (get_number(&in) != table->len)
        return false;
    while (has_more(&in)) {
        struct cursor record = get_record(&in);
        definitions->bytes += kinds[type - CHUNK_STRINGS].size + (record.end - record.at);
        if (definitions_are_full(definitions))
            return false;
        union definition definition;
        kinds[type - CHUNK_STRINGS].decode(definitions, &record, &definition);
        if (record.bad)
            return false;
        g_array_append_val(table, definition);
    }
    return !in.bad;
}
