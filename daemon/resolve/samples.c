/* Makes a sample's stack whole, names it, and counts how that went. */
#include <string.h>

#include "resolve/generated_code.h"
#include "resolve/pipeline.h"

struct process *pipeline_process(struct pipeline *pipeline, const struct sample_record *sample)
{
    return sample->user_pc ? processes_for_sample(pipeline->processes, sample) : NULL;
}

/* The kernel walked by mappings that had just changed, so only the sampled address is sure. */
static bool was_misled(const struct process *process, const struct sample_record *sample)
{
    return sample->table_version && process &&
           sample->table_version <= process->table.wrong_up_to_version;
}

static bool is_finished(const struct process *process, const struct sample_record *sample)
{
    return sample->stack != SAMPLE_PART_STACK && !was_misled(process, sample);
}

static void spell_out(struct pipeline *pipeline, const struct sample_record *sample,
                      struct walked_stack *stack)
{
    struct tree_stack callers = {0};
    stack->end = sample->end;
    stack->count = 0;
    if (sample->stack != SAMPLE_PART_STACK &&
        !stack_table_callers(pipeline->stacks, sample, &callers))
        return;
    stack->count = sample->frame_count;
    memcpy(stack->frames, sample->frames, stack->count * sizeof(*stack->frames));
    for (uint32_t node = sample->stack == SAMPLE_KNOWN_STACK ? callers.node : 0; node;) {
        const struct frame_node *frame = frame_tree_node(callers.tree, node);
        stack->frames[stack->count++] = frame->frame;
        node = frame->caller;
    }
}

void pipeline_walk(struct pipeline *pipeline, struct process *process,
                   const struct sample_record *sample, struct walked_stack *stack)
{
    spell_out(pipeline, sample, stack);
    if (!sample->user_pc || is_finished(process, sample))
        return;
    bool misled = was_misled(process, sample);
    while (misled && stack->count && frame_kind(stack->frames[stack->count - 1]) != FRAME_KERNEL)
        stack->count--;
    bool has_copy = !misled && stack_copy_is_for(&pipeline->copy, &sample->header);
    stack->end = misled ? UNWIND_CUT_UNMAPPED : UNWIND_CUT_NO_ROOM;
    unwinder_finish(pipeline->unwinder, process, sample, has_copy ? &pipeline->copy : NULL, stack);
    if (process)
        unwinder_teach(pipeline->unwinder, process, sample);
}

static struct named_stack name_in_tree(struct pipeline *pipeline, struct process *process,
                                       const struct sample_record *sample,
                                       struct tree_stack callers, uint64_t innermost,
                                       enum unwind_end end)
{
    struct generated_code code = {.programs = pipeline->programs,
                                  .roots = pipeline->roots,
                                  .errands = pipeline->errands,
                                  .processes = pipeline->processes,
                                  .readers = pipeline->jit_readers,
                                  .jvm_maps = pipeline->jvm_maps,
                                  .health = &pipeline->window.unflushed,
                                  .process = process,
                                  .sample = sample};
    struct named_stack named = namer_name(pipeline->namer, callers, innermost,
                                          &(struct generated_names){generated_code_name, &code});
    if (!process)
        return named;
    bool cut = end != UNWIND_WHOLE;
    bool lacks_python = process->python.variant && !python_build_minor(process->python);
    if (cut || named.has_unnamed_frames || lacks_python)
        remarks_explain(
            pipeline->remarks, process, sample,
            identities_thread(pipeline->identities, &sample->task, sample->header.time_ns),
            (struct shortcoming){code.unnamed, code.asked && cut});
    if (process->table.incomplete)
        unwinder_teach(pipeline->unwinder, process, sample);
    return named;
}

static struct named_stack name_walked(struct pipeline *pipeline, struct process *process,
                                      const struct sample_record *sample,
                                      const struct walked_stack *stack)
{
    if (!stack->count)
        return (struct named_stack){0};
    return name_in_tree(pipeline, process, sample,
                        stack_table_add(pipeline->stacks, stack->frames + 1, stack->count - 1),
                        stack->frames[0], stack->end);
}

uint32_t pipeline_name(struct pipeline *pipeline, struct process *process,
                       const struct sample_record *sample, const struct walked_stack *stack)
{
    return name_walked(pipeline, process, sample, stack).number;
}

static void count_sample(struct health *health, const struct sample_record *sample, bool by_kernel,
                         enum unwind_end end, struct named_stack named)
{
    static const enum health_counter cut_by[] = {
        [UNWIND_CUT_TOO_DEEP] = HEALTH_TRUNCATED_TOO_DEEP,
        [UNWIND_CUT_NO_RULES] = HEALTH_TRUNCATED_NO_RULES,
        [UNWIND_CUT_UNREADABLE] = HEALTH_TRUNCATED_UNREADABLE,
        [UNWIND_CUT_UNMAPPED] = HEALTH_TRUNCATED_UNMAPPED,
        [UNWIND_CUT_NO_ROOM] = HEALTH_TRUNCATED_NO_ROOM,
    };
    health->count[HEALTH_SAMPLES_TOTAL]++;
    health->count[HEALTH_SAMPLES_MISSED] += !named.number;
    if (!named.number)
        return;
    if (end != UNWIND_WHOLE)
        health->count[cut_by[end]]++;
    if (sample->user_pc)
        health->count[by_kernel ? HEALTH_SAMPLES_IN_KERNEL : HEALTH_SAMPLES_IN_DAEMON]++;
    health->count[HEALTH_SAMPLES_UNNAMED] += named.has_unnamed_frames;
}

void pipeline_cpu_sample(struct pipeline *pipeline, const struct sample_record *sample)
{
    struct process *process = pipeline_process(pipeline, sample);
    bool by_kernel = is_finished(process, sample);
    enum unwind_end end = sample->end;
    struct named_stack named = {0};
    struct tree_stack callers;
    if (!by_kernel) {
        struct walked_stack stack;
        pipeline_walk(pipeline, process, sample, &stack);
        named = name_walked(pipeline, process, sample, &stack);
        end = stack.end;
    } else if (stack_table_callers(pipeline->stacks, sample, &callers) && sample->frame_count) {
        named = name_in_tree(pipeline, process, sample, callers, sample->frames[0], end);
    }

    struct rec_sample row = {
        .time_ns = MAX(sample->header.time_ns, pipeline->window.start_ns),
        .weight_ns = sample->weight_ns,
        .thread = identities_thread(pipeline->identities, &sample->task, sample->header.time_ns),
        .cpu = sample->header.cpu,
        .stack = named.number,
        .truncated = named.number && end != UNWIND_WHOLE,
    };
    if (sample->purpose == SAMPLE_EXTRA) {
        rec_writer_extra_sample(pipeline->window.writer, &row);
        return;
    }
    rec_writer_sample(pipeline->window.writer, &row);
    count_sample(&pipeline->window.unflushed, sample, by_kernel, end, named);
}
