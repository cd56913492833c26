/* The scheduler's tracepoints. They run with interrupts off, so their rings need no lock. */
#pragma once

#include "blocked_stacks.h"
#include "quota.h"

static __always_inline void note_leaving(struct thread_state *state, enum sched_leave how,
                                         __u64 now)
{
    /* It came back by a switch that the kernel did not report. */
    if (state->stack_is_due || (state->blocked_ns && state->blocked_ns != NOT_BLOCKED))
        count_lost_block();
    state->blocked_ns = how == LEAVE_RUNNABLE ? NOT_BLOCKED : now;
    state->uninterruptible = how == LEAVE_UNINTERRUPTIBLE;
    state->stack_is_due = false;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
    struct task_struct *prev = (struct task_struct *)arguments[1];
    struct task_struct *next = (struct task_struct *)arguments[2];
    enum sched_leave how = how_it_left(prev, arguments[0]);
    __u64 now = bpf_ktime_get_ns();
    struct identity from = identify(prev, now);
    if (from.state)
        note_leaving(from.state, how, now);
    if (how == LEAVE_DEAD)
        count_ended_thread(prev);
    struct identity to = identify(next, now);
    bool stack_is_due = false;
    if (to.state) {
        stack_is_due = to.state->stack_is_due;
        if (!stack_is_due)
            to.state->blocked_ns = NOT_BLOCKED;
        quota_note_arriving(next, to.state, now);
    }

    struct sched_writer writer;
    if (!sched_writer_open(&writer, now))
        return 0;
    writer.ring->stack_is_due = stack_is_due;
    if (stack_is_due)
        nudge(arguments);
    put_current(&writer, from.thread);
    if (from.thread != to.thread && sched_put_event(&writer, EVENT_SWITCH, to.thread, how))
        writer.ring->current = to.thread;
    sched_writer_close(&writer);
    return 0;
}

/* Returns the ring, or NULL if the thread is of no interest. */
static __always_inline struct sched_ring *trace_thread(enum sched_event kind, __u32 thread,
                                                       __u32 cpu, __u64 now)
{
    struct sched_writer writer;
    if (thread == THREAD_OUTSIDE || thread == THREAD_IDLE || !sched_writer_open(&writer, now))
        return NULL;
    if (sched_put_event(&writer, kind, thread, 0) && event_extra_words(kind))
        sched_put_word(&writer, cpu);
    sched_writer_close(&writer);
    return writer.ring;
}

SEC("tp_btf/sched_waking")
int on_waking(__u64 *arguments)
{
    struct task_struct *task = (struct task_struct *)arguments[0];
    /* Such a task never left its CPU. It is also the one case in which interrupts may be on. */
    if (task == bpf_get_current_task_btf())
        return 0;
    __u64 now = bpf_ktime_get_ns();
    struct identity woken = identify(task, now);
    struct sched_ring *ring = trace_thread(EVENT_WAKING, woken.thread, 0, now);
    if (take_blocked_stacks && ring && woken.state && end_block(woken.state, &ring->budget, now))
        send_waker(arguments, woken.state);
    return 0;
}

SEC("tp_btf/sched_wakeup_new")
int on_new_task(const __u64 *arguments)
{
    struct task_struct *task = (struct task_struct *)arguments[0];
    __u64 now = bpf_ktime_get_ns();
    trace_thread(EVENT_NEW, identify(task, now).thread, task->thread_info.cpu, now);
    return 0;
}

SEC("tp_btf/sched_migrate_task")
int on_migration(const __u64 *arguments)
{
    struct task_struct *task = (struct task_struct *)arguments[0];
    __u64 now = bpf_ktime_get_ns();
    trace_thread(EVENT_MIGRATE, identify(task, now).thread, arguments[1], now);
    return 0;
}

/* A thread that is renamed or moved in its sleep has no event to say so. The daemon clears this. */
bool census_is_due;

SEC("tp_btf/task_rename")
int on_rename(const __u64 *arguments)
{
    const struct task_struct *task = (struct task_struct *)arguments[0];
    if (task != bpf_get_current_task_btf() && visible_tid(task))
        census_is_due = true;
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int on_cgroup_move(const __u64 *arguments)
{
    if (visible_tid((struct task_struct *)arguments[2]))
        census_is_due = true;
    return 0;
}

/* Every thread as it is now: for the start, after a gap, and after such a change. */
SEC("iter/task")
int take_census(struct bpf_iter__task *context)
{
    struct seq_file *output = context->meta->seq;
    const struct task_struct *task = context->task;
    struct census_entry entry = {};
    if (!task || (task->__state & TASK_DEAD) || !describe_task(task, &entry.task, SCRATCH_CENSUS))
        return 0;
    entry.cpu = task->thread_info.cpu;
    /* Read as a bit field because its width differs between kernels. */
    entry.on_cpu = BPF_CORE_READ_BITFIELD(task, on_cpu);
    entry.state = how_it_left(task, false);
    bpf_seq_write(output, &entry, sizeof(entry));
    return 0;
}
