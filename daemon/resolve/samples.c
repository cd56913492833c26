/* Makes a sample's stack whole, names it, and counts how that went. */
#include <string.h>

#include "resolve/generated_code.h"
#include "resolve/pipeline.h"

struct resolved_stack {
    uint64_t innermost;
    struct tree_stack callers;
    enum unwind_end end;
    bool by_daemon;
};

static bool is_user_frame(uint64_t frame)
{
    return frame_kind(frame) != FRAME_KERNEL;
}

static void spell_out(const struct resolved_stack *stack, struct walked_stack *walked)
{
    walked->frames[walked->count++] = stack->innermost;
    for (uint32_t node = stack->callers.node; node;) {
        const struct frame_node *frame = frame_tree_node(stack->callers.tree, node);
        walked->frames[walked->count++] = frame->frame;
        node = frame->caller;
    }
}

/* False if there is no frame at all. */
static bool resolve_stack(struct pipeline *pipeline, struct process *process,
                          const struct sample_record *sample, struct resolved_stack *stack)
{
    *stack = (struct resolved_stack){.end = sample->end};
    bool misled = sample->table_version && process &&
                  sample->table_version <= process->table.wrong_up_to_version;
    struct walked_stack walked;
    walked.count = 0;
    if (sample->stack == SAMPLE_PART_STACK) {
        walked.count = sample->frame_count;
        memcpy(walked.frames, sample->frames, walked.count * sizeof(*walked.frames));
    } else {
        if (!stack_table_callers(pipeline->stacks, sample, &stack->callers) || !sample->frame_count)
            return false;
        stack->innermost = sample->frames[0];
        if (!misled)
            return true;
        spell_out(stack, &walked);
    }

    /* The kernel walked by mappings that had just changed: only the sampled address is sure. */
    while (misled && walked.count && is_user_frame(walked.frames[walked.count - 1]))
        walked.count--;
    bool has_copy = !misled && stack_copy_is_for(&pipeline->copy, &sample->header);
    walked.end = misled ? UNWIND_CUT_UNMAPPED : UNWIND_CUT_NO_ROOM;
    unwinder_finish(pipeline->unwinder, process, sample, has_copy ? &pipeline->copy : NULL,
                    &walked);
    *stack = (struct resolved_stack){
        .innermost = walked.frames[0],
        .callers = stack_table_add(pipeline->stacks, walked.frames + 1, walked.count - 1),
        .end = walked.end,
        .by_daemon = true,
    };
    return true;
}

static void count_stack(struct health *health, const struct sample_record *sample,
                        const struct resolved_stack *stack, struct named_stack named)
{
    static const enum health_counter cut_by[] = {
        [UNWIND_CUT_TOO_DEEP] = HEALTH_TRUNCATED_TOO_DEEP,
        [UNWIND_CUT_NO_RULES] = HEALTH_TRUNCATED_NO_RULES,
        [UNWIND_CUT_UNREADABLE] = HEALTH_TRUNCATED_UNREADABLE,
        [UNWIND_CUT_UNMAPPED] = HEALTH_TRUNCATED_UNMAPPED,
        [UNWIND_CUT_NO_ROOM] = HEALTH_TRUNCATED_NO_ROOM,
    };
    if (stack->end != UNWIND_WHOLE)
        health->count[cut_by[stack->end]]++;
    if (sample->user_pc)
        health->count[stack->by_daemon ? HEALTH_SAMPLES_IN_DAEMON : HEALTH_SAMPLES_IN_KERNEL]++;
    health->count[HEALTH_SAMPLES_UNNAMED] += named.has_unnamed_frames;
}

void pipeline_sample(struct pipeline *pipeline, const struct sample_record *sample)
{
    struct health *health = &pipeline->window.unflushed;
    struct process *process =
        sample->user_pc ? processes_for_sample(pipeline->processes, sample) : NULL;
    struct rec_sample row = {
        .time_ns = MAX(sample->header.time_ns, pipeline->window.start_ns),
        .weight_ns = sample->weight_ns,
        .thread = identities_thread(pipeline->identities, &sample->task, sample->header.time_ns),
        .cpu = sample->header.cpu,
    };
    struct resolved_stack stack;
    if (resolve_stack(pipeline, process, sample, &stack)) {
        struct generated_code code = {.programs = pipeline->programs,
                                      .roots = pipeline->roots,
                                      .health = health,
                                      .process = process,
                                      .sample = sample};
        struct named_stack named =
            namer_name(pipeline->namer, stack.callers, stack.innermost,
                       &(struct generated_names){generated_code_name, &code});
        row.stack = named.number;
        row.truncated = stack.end != UNWIND_WHOLE;
        count_stack(health, sample, &stack, named);
        if (process && (row.truncated || named.has_unnamed_frames))
            remarks_explain(pipeline->remarks, process, sample, row.thread,
                            (struct shortcoming){code.unnamed, code.asked && row.truncated});
    }
    if (process && (stack.by_daemon || process->table.incomplete))
        unwinder_teach(pipeline->unwinder, process, sample);
    health->count[HEALTH_SAMPLES_TOTAL]++;
    health->count[HEALTH_SAMPLES_MISSED] += !row.stack;
    rec_writer_sample(pipeline->window.writer, &row);
}
