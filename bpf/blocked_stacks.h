/*
 * A blocked thread's stack is taken when it comes back: it has not changed, and by then the length
 * of the block says whether it is worth taking.
 *
 * A hook on the way back would cost every switch. So the switch to such a thread interrupts its own
 * CPU instead. Interrupts are off until the thread is back, and then that one finds it there.
 */
#pragma once

#include "take_stack.h"
#include "threads.h"

/* Set once every CPU can be nudged. */
bool take_blocked_stacks READ_BY_EVERY_CPU;

const volatile __u64 started_ns;

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(int));
} nudges SEC(".maps");

static __always_inline void count_lost_block(void)
{
    struct sampler_counts *counts = own_counts();
    if (counts)
        counts->blocked_lost++;
}

static __always_inline void nudge(void *context)
{
    __u32 nothing = 0;
    if (bpf_perf_event_output(context, &nudges, BPF_F_CURRENT_CPU, &nothing, sizeof(nothing)))
        count_lost_block();
}

static __always_inline void send_or_count(struct walk *walk)
{
    if (!send_stack(walk))
        count_lost_block();
}

/* The current task may only have been interrupted; its kernel stack tells the daemon. */
static __always_inline void send_waker(void *context, const struct thread_state *woken)
{
    struct walk *walk = begin_sample(SCRATCH_IRQS_OFF, SAMPLE_WAKER);
    if (!walk)
        return;
    struct sample_record *sample = &walk->sample;
    struct task_struct *task = bpf_get_current_task_btf();
    sample->woken_tid = woken->thread;
    sample->woken_ns = woken->woken_ns;
    take_kernel_stack(context, sample);
    if (!task->pid || !describe_task(task, &sample->task, SCRATCH_IRQS_OFF))
        sample->task = (struct task_info){.tid = task->pid ? THREAD_OUTSIDE : THREAD_IDLE};
    else if (arch_entered_by_system_call(task))
        take_user_stack(walk);
    send_or_count(walk);
}

/* Returns whether the waker is wanted too. */
static __always_inline bool end_block(struct thread_state *state, struct block_budget *budget,
                                      __u64 now)
{
    if (state->blocked_ns > now || state->stack_is_due)
        return false;
    __u64 ns = now - (state->blocked_ns ? state->blocked_ns : started_ns);
    /* Each stack of its own would wake profd again. */
    __u64 weight_ns =
        state->is_profds ? BLOCK_NOT_TAKEN : block_choose(budget, &state->usual_block_ns, ns, now);
    if (weight_ns == BLOCK_NOT_TAKEN) {
        state->blocked_ns = NOT_BLOCKED;
        return false;
    }
    state->stack_is_due = true;
    state->woken_ns = now;
    state->weight_ns = weight_ns;
    return !weight_ns;
}

SEC(ARCH_SELF_INTERRUPT)
int on_nudge(void *context)
{
    __u32 cpu = bpf_get_smp_processor_id();
    struct sched_ring *ring = bpf_map_lookup_elem(&sched_rings, &cpu);
    if (!ring || !ring->stack_is_due)
        return 0;
    ring->stack_is_due = false;
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread_state *state = state_of(task);
    struct walk *walk = begin_sample(SCRATCH_IRQS_OFF, SAMPLE_BLOCKED);
    if (!state || !walk)
        return 0;
    struct sample_record *sample = &walk->sample;
    sample->blocked_ns = state->blocked_ns;
    sample->woken_ns = state->woken_ns;
    sample->weight_ns = state->weight_ns;
    sample->uninterruptible = state->blocked_ns && state->uninterruptible;
    state->stack_is_due = false;
    state->blocked_ns = NOT_BLOCKED;
    if (describe_task(task, &sample->task, SCRATCH_IRQS_OFF)) {
        take_kernel_stack(context, sample);
        take_user_stack(walk);
        send_or_count(walk);
    }
    return 0;
}

/* Runs on one thread that has not come back, whose stack the daemon then reads. */
SEC("iter/task")
int describe_sleeper(struct bpf_iter__task *context)
{
    struct seq_file *output = context->meta->seq;
    struct task_struct *task = context->task;
    struct walk *walk = begin_sample(SCRATCH_SLEEPER, SAMPLE_BLOCKED);
    if (!task || !walk)
        return 0;
    struct sample_record *sample = &walk->sample;
    struct sleeper sleeper = {.switches = task->nvcsw + task->nivcsw};
    enum sched_leave state = how_it_left(task, false);
    if (state == LEAVE_RUNNABLE || !describe_task(task, &sample->task, SCRATCH_SLEEPER))
        return 0;
    const struct thread_state *known = state_of(task);
    sample->blocked_ns = known ? known->blocked_ns : 0;
    sample->uninterruptible = state == LEAVE_UNINTERRUPTIBLE;
    accept_kernel_stack(
        sample, bpf_get_task_stack(task, sample->frames, MAX_KERNEL_FRAMES * sizeof(__u64), 0));
    if (begin_user_stack(task, walk)) {
        sleeper.frame = walk->frame;
        sleeper.thread_pointer = arch_control_block(task);
        sleeper.first_page = first_page_to_copy(walk);
        sleeper.pages = pages_to_copy(task, sleeper.first_page, sample->instance.stack_start);
    }
    bpf_seq_write(output, &sleeper, sizeof(sleeper));
    bpf_seq_write(output, sample, SLEEPER_SAMPLE_BYTES);
    return 0;
}
