#include "resolve/lookahead.h"

#include "base/array.h"

enum {
    MOST_REHEARSALS = 128
};

/* A walk by the mappings from before the batch, in a process that has mapped no file since. */
struct rehearsal {
    struct stack_copy copy;
    struct mappings *mappings;
    struct unwind_frame frame;
    uint32_t depth;
    bool has_asked; /* for this frame's rule */
};

/* Returns the frame whose rule it now waits for, or 0 if it is over. */
static uint64_t go_on(struct pipeline *pipeline, struct rehearsal *walk)
{
    for (; walk->depth < MAX_USER_FRAMES; walk->depth++, walk->has_asked = false) {
        const struct mapping *mapping = mappings_find(walk->mappings, walk->frame.pc);
        if (!mapping || !mapping->file)
            return 0;
        __u64 frame = walk->frame.pc + unwinder_to_frame(mapping);
        const struct unwind_rule *rule = unwinder_known_rule(pipeline->unwinder, frame);
        if (!rule)
            return walk->has_asked ? 0 : frame;
        namer_expect(pipeline->namer, &frame, 1);
        if (stack_copy_step(&walk->copy, &walk->frame, rule) != UNWIND_GOES_ON)
            return 0;
    }
    return 0;
}

static void rehearse(struct pipeline *pipeline, GArray *walks)
{
    g_autoptr(GArray) wanted = array_of(uint64_t);
    while (walks->len) {
        for (unsigned i = walks->len; i--;) {
            struct rehearsal *walk = &g_array_index(walks, struct rehearsal, i);
            uint64_t frame = go_on(pipeline, walk);
            walk->has_asked = true;
            if (frame)
                g_array_append_val(wanted, frame);
            else
                g_array_remove_index_fast(walks, i);
        }
        unwinder_learn(pipeline->unwinder, wanted);
    }
}

void lookahead_run(struct pipeline *pipeline, const struct batch *batch)
{
    g_autoptr(GArray) walks = array_of(struct rehearsal);
    g_autoptr(GHashTable) remapped = g_hash_table_new(NULL, NULL); /* pids */
    struct rehearsal next = {0};
    array_each (struct batch_entry, entry, batch->entries) {
        const struct sample_record *sample = batch_record(batch, entry);
        const struct mapping_record *mapping = batch_record(batch, entry);
        if (mapping->header.kind == RECORD_MAPPING && mapping->inode)
            g_hash_table_add(remapped, GUINT_TO_POINTER(mapping->pid));
        stack_copy_collect(&next.copy, &sample->header);
        if (sample->header.kind != RECORD_SAMPLE)
            continue;
        namer_expect(pipeline->namer, sample->frames, sample->frame_count);
        if (!stack_copy_is_for(&next.copy, &sample->header) ||
            g_hash_table_contains(remapped, GUINT_TO_POINTER(sample->task.pid)) ||
            !(next.mappings = processes_known_mappings(pipeline->processes, sample)))
            continue;
        next.frame = next.copy.registers->frame;
        g_array_append_val(walks, next);
        if (walks->len == MOST_REHEARSALS)
            rehearse(pipeline, walks);
    }
    rehearse(pipeline, walks);
}
