/* Scheduler tracing. A thread is described once, and again when it changes; events carry its tid.
 */
#pragma once

#include "sched_ring.h"
#include "scope.h"

const volatile bool trace_scheduler;

/* What changes when a thread is renamed, moves to another cgroup, or takes over a tid in exec. */
struct fingerprint {
    __u64 name[TASK_NAME_BYTES / sizeof(__u64)];
    const void *cgroups;
    int pid;
};

struct announced_thread {
    struct fingerprint fingerprint; /* zeros until it has been announced */
    __u32 thread;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct announced_thread);
} announced_threads SEC(".maps");

static __always_inline struct fingerprint fingerprint(const struct task_struct *task)
{
    const __u64 *name = (const __u64 *)task->comm;
    return (struct fingerprint){{name[0], name[1]}, task->cgroups, task->pid};
}

static __always_inline bool is_unchanged(const struct fingerprint *then,
                                         const struct task_struct *task)
{
    struct fingerprint now = fingerprint(task);
    return now.name[0] == then->name[0] && now.name[1] == then->name[1] &&
           now.cgroups == then->cgroups && now.pid == then->pid;
}

/* Global, so that the verifier goes through the loop once. */
__noinline int send_task(__u64 now, const struct task_info *info, __u32 former)
{
    struct sched_writer writer;
    if (!sched_writer_open(&writer))
        return false;
    writer.now = now;
    bool sent = former == THREAD_OUTSIDE || sched_put_event(&writer, EVENT_LEFT, former, 0);
    if (sent && info) {
        sent = sched_put_event(&writer, EVENT_TASK, info->tid, 0);
        for (int i = 0; sent && i < EVENT_TASK_WORDS; i++)
            sched_put_word(&writer, ((const __u64 *)info)[i]);
    }
    sched_writer_close(&writer);
    return sent;
}

static __noinline __u32 announce(struct task_struct *task, __u64 now)
{
    /* Storage can be refused, and then the thread is described every time. */
    __u64 flags = visible_tid(task) ? BPF_LOCAL_STORAGE_GET_F_CREATE : 0;
    struct announced_thread *known = bpf_task_storage_get(&announced_threads, task, 0, flags);
    __u32 former = known && known->fingerprint.pid ? known->thread : THREAD_OUTSIDE;
    if (!flags)
        return former;

    struct fingerprint print = fingerprint(task);
    struct task_info info = {};
    bool in_scope = describe_task(task, &info, SCRATCH_IRQS_OFF);
    __u32 thread = in_scope ? info.tid : THREAD_OUTSIDE;
    if (send_task(now, in_scope ? &info : NULL, former == thread ? THREAD_OUTSIDE : former) &&
        known) {
        known->thread = thread;
        known->fingerprint = print;
    }
    return thread;
}

/* Comes before the writer's first event. */
static __always_inline __u32 identify(struct sched_writer *writer, struct task_struct *task)
{
    if (!task->pid)
        return THREAD_IDLE;
    const struct announced_thread *known = bpf_task_storage_get(&announced_threads, task, 0, 0);
    if (known && is_unchanged(&known->fingerprint, task))
        return known->thread;
    __u32 thread = announce(task, writer->now);
    writer->head = writer->ring->head;
    return thread;
}

static __always_inline void put_current(struct sched_writer *writer, __u32 thread)
{
    if (writer->ring->current != thread && sched_put_event(writer, EVENT_CURRENT, thread, 0))
        writer->ring->current = thread;
}

/* The sampler calls this, which keeps the daemon right about a CPU that never switches. */
__noinline int trace_current_thread(void)
{
    struct sched_writer writer;
    if (!trace_scheduler || !sched_writer_open(&writer))
        return 0;
    put_current(&writer, identify(&writer, bpf_get_current_task_btf()));
    sched_writer_close(&writer);
    return 0;
}

static __always_inline enum sched_leave how_it_left(const struct task_struct *task, bool preempted)
{
    /* Not the tracepoint's prev_state, which misses a signal or a waking that came just in time. */
    unsigned state = task->__state;
    if (preempted || state == TASK_RUNNING || state == TASK_WAKING)
        return LEAVE_RUNNABLE;
    if (state & TASK_DEAD)
        return LEAVE_DEAD;
    bool uninterruptible = (state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE;
    return uninterruptible ? LEAVE_UNINTERRUPTIBLE : LEAVE_SLEEPING;
}

SEC("tp_btf/sched_switch")
int on_switch(const __u64 *arguments)
{
    struct task_struct *prev = (struct task_struct *)arguments[1];
    struct task_struct *next = (struct task_struct *)arguments[2];
    struct sched_writer writer;
    if (!sched_writer_open(&writer))
        return 0;
    __u32 from = identify(&writer, prev);
    __u32 to = identify(&writer, next);
    put_current(&writer, from);
    if (from != to && sched_put_event(&writer, EVENT_SWITCH, to, how_it_left(prev, arguments[0])))
        writer.ring->current = to;
    sched_writer_close(&writer);
    return 0;
}

static __always_inline void trace_thread(enum sched_event kind, struct task_struct *task, __u32 cpu)
{
    struct sched_writer writer;
    if (!sched_writer_open(&writer))
        return;
    __u32 thread = identify(&writer, task);
    if (thread == THREAD_OUTSIDE || thread == THREAD_IDLE)
        return;
    if (sched_put_event(&writer, kind, thread, 0) && event_extra_words(kind))
        sched_put_word(&writer, cpu);
    sched_writer_close(&writer);
}

SEC("tp_btf/sched_waking")
int on_waking(const __u64 *arguments)
{
    struct task_struct *task = (struct task_struct *)arguments[0];
    /* Such a task never left its CPU. It is also the one case in which interrupts may be on. */
    if (task != bpf_get_current_task_btf())
        trace_thread(EVENT_WAKING, task, 0);
    return 0;
}

SEC("tp_btf/sched_wakeup_new")
int on_new_task(const __u64 *arguments)
{
    struct task_struct *task = (struct task_struct *)arguments[0];
    trace_thread(EVENT_NEW, task, task->thread_info.cpu);
    return 0;
}

SEC("tp_btf/sched_migrate_task")
int on_migration(const __u64 *arguments)
{
    trace_thread(EVENT_MIGRATE, (struct task_struct *)arguments[0], arguments[1]);
    return 0;
}

/* Every thread as it is now: for the start, and after a gap. */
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
    entry.on_cpu = BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
    entry.state = how_it_left(task, false);
    bpf_seq_write(output, &entry, sizeof(entry));
    return 0;
}
