/* What is kept with each thread. It is described to the daemon once, and again when it changes. */
#pragma once

#include "counts.h"
#include "sched_ring.h"
#include "scope.h"

/* What changes when a thread is renamed, moves to another cgroup, or takes over a tid in exec. */
struct fingerprint {
    __u64 name[TASK_NAME_BYTES / sizeof(__u64)];
    const void *cgroups;
    int pid, priority;
};

#define NOT_BLOCKED (~0ULL)

struct thread_state {
    struct fingerprint fingerprint; /* zeros until it has been announced */
    __u32 thread;
    bool counted; /* in threads_with_state */
    bool uninterruptible;
    bool stack_is_due; /* when it next runs */
    bool is_profds;
    __u64 blocked_ns; /* since when; 0 if since before profd started */
    __u64 usual_block_ns;
    /* Of its run queue's time under a CPU quota: where it is counted, and how much it was. */
    const void *queue;
    __u64 throttled_ns;
    /* For the stack that is due. */
    __u64 woken_ns, weight_ns;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct thread_state);
} thread_states SEC(".maps");

/* Few kernels say how much memory a task storage takes. */
static __always_inline void count_threads(int more)
{
    struct sampler_counts *counts = own_counts();
    if (counts)
        counts->threads_with_state += more;
}

static __always_inline struct thread_state *state_of(struct task_struct *task)
{
    return bpf_task_storage_get(&thread_states, task, 0, 0);
}

/* It looks for the state itself, since identify() may give none for a thread out of scope. */
static __always_inline void count_ended_thread(struct task_struct *task)
{
    const struct thread_state *state = state_of(task);
    if (state && state->counted)
        count_threads(-1);
}

/* profd also inherits children: those of a script that execs it, and as pid 1 every orphan. */
static __always_inline bool is_daemon_or_reader(const struct task_info *task)
{
    const char *name = task->process_name;
    return task->pid == own_pid || (is_profds(task) && name[0] == 'p' && name[1] == 'r' &&
                                    name[2] == 'o' && name[3] == 'f' && name[4] == 'd');
}

static __always_inline struct fingerprint fingerprint(const struct task_struct *task)
{
    const __u64 *name = (const __u64 *)task->comm;
    return (struct fingerprint){{name[0], name[1]}, task->cgroups, task->pid, task->normal_prio};
}

static __always_inline bool is_unchanged(const struct fingerprint *then,
                                         const struct task_struct *task)
{
    struct fingerprint now = fingerprint(task);
    return now.name[0] == then->name[0] && now.name[1] == then->name[1] &&
           now.cgroups == then->cgroups && now.pid == then->pid && now.priority == then->priority;
}

/* Global, so that the verifier goes through the loop once. */
__noinline int send_task(__u64 now, const struct task_info *info, __u32 former)
{
    struct sched_writer writer;
    if (!sched_writer_open(&writer, now))
        return false;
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
    struct thread_state *state = bpf_task_storage_get(&thread_states, task, 0, flags);
    __u32 former = state && state->fingerprint.pid ? state->thread : THREAD_OUTSIDE;
    if (!flags)
        return former;
    if (state && !state->counted) {
        state->counted = true;
        count_threads(1);
    }
    if (state && !state->blocked_ns && task->__state == TASK_RUNNING)
        state->blocked_ns = NOT_BLOCKED;

    struct fingerprint print = fingerprint(task);
    struct task_info info = {};
    bool in_scope = describe_task(task, &info, SCRATCH_IRQS_OFF);
    __u32 thread = in_scope ? info.tid : THREAD_OUTSIDE;
    if (send_task(now, in_scope ? &info : NULL, former == thread ? THREAD_OUTSIDE : former) &&
        state) {
        state->thread = thread;
        state->fingerprint = print;
        state->is_profds = is_daemon_or_reader(&info);
    }
    return thread;
}

struct identity {
    __u32 thread;
    struct thread_state *state; /* may be NULL */
};

/* It may write events, so no writer may be open. */
static __always_inline struct identity identify(struct task_struct *task, __u64 now)
{
    if (!task->pid)
        return (struct identity){THREAD_IDLE, NULL};
    struct thread_state *state = state_of(task);
    if (state && is_unchanged(&state->fingerprint, task))
        return (struct identity){state->thread, state};
    __u32 thread = announce(task, now);
    return (struct identity){thread, thread == THREAD_OUTSIDE ? NULL : state_of(task)};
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

static __always_inline void put_current(struct sched_writer *writer, __u32 thread)
{
    if (writer->ring->current != thread && sched_put_event(writer, EVENT_CURRENT, thread, 0))
        writer->ring->current = thread;
}

/* The sampler calls this, which keeps the daemon right about a CPU that never switches. */
__noinline int trace_current_thread(__u64 now)
{
    __u32 thread = identify(bpf_get_current_task_btf(), now).thread;
    struct sched_writer writer;
    if (sched_writer_open(&writer, now)) {
        put_current(&writer, thread);
        sched_writer_close(&writer);
    }
    return 0;
}
