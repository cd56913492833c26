/* Finds how much of a wait for a CPU was the doing of a cgroup's CPU quota. */
#pragma once

#include "threads.h"

enum {
    QUOTA_MAX_DEPTH = 16,
    NS_PER_US = 1000
};

/* By a group's queue on one CPU, the throttled time that the daemon has been told of. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __type(key, __u64);
    __type(value, __u64);
} throttled_queues SEC(".maps");

/* The tightest quota of a group and those above it, as EVENT_THROTTLED carries it. */
__noinline __u64 find_quota(__u64 group_address)
{
    const struct task_group *group = (const struct task_group *)group_address;
    __u64 quota_us = 0;
    __u64 period_us = 0;
    for (int depth = 0; depth < QUOTA_MAX_DEPTH && group; depth++) {
        __u64 quota = BPF_CORE_READ(group, cfs_bandwidth.quota) / NS_PER_US;
        __u64 period = (__u64)BPF_CORE_READ(group, cfs_bandwidth.period) / NS_PER_US;
        if (quota >> 32 == 0 && quota * period_us <= quota_us * period) {
            quota_us = quota;
            period_us = period;
        }
        group = BPF_CORE_READ(group, parent);
    }
    return quota_us << 32 | period_us;
}

__noinline int send_throttled(__u64 now, __u32 thread, __u64 ns, __u64 quota)
{
    struct sched_writer writer;
    if (!sched_writer_open(&writer, now))
        return 0;
    if (sched_put_event(&writer, EVENT_THROTTLED, thread, 0)) {
        sched_put_word(&writer, ns);
        sched_put_word(&writer, quota);
    }
    sched_writer_close(&writer);
    return 0;
}

/* For how long a queue has been throttled in all. Newer kernels stop its tasks one by one. */
static __always_inline __u64 total_throttled_ns(const struct cfs_rq *queue)
{
    if (bpf_core_field_exists(struct task_struct, throttled))
        return queue->throttled_clock_self_time;
    return queue->throttled_clock_pelt_time;
}

/* The first of a queue's tasks to run again tells for all. */
static __always_inline __u64 newly_throttled_ns(const struct task_struct *task,
                                                struct thread_state *state)
{
    const struct cfs_rq *queue = task->se.cfs_rq;
    __u64 total_ns = total_throttled_ns(queue);
    __u64 told_ns = state->queue == queue ? state->throttled_ns : total_ns;
    bool may_be_news = total_ns && (state->queue != queue || told_ns != total_ns);
    state->queue = queue;
    state->throttled_ns = total_ns;
    if (!may_be_news)
        return 0;
    const __u64 *told = bpf_map_lookup_elem(&throttled_queues, &state->queue);
    if (told)
        told_ns = *told;
    if (!told || told_ns != total_ns)
        bpf_map_update_elem(&throttled_queues, &state->queue, &state->throttled_ns, BPF_ANY);
    return total_ns > told_ns ? total_ns - told_ns : 0;
}

/* It may write an event, so no writer may be open. */
static __always_inline void quota_note_arriving(const struct task_struct *task,
                                                struct thread_state *state, __u64 now)
{
    if (!bpf_core_field_exists(struct task_group, cfs_bandwidth.quota))
        return;
    __u64 ns = newly_throttled_ns(task, state);
    if (ns)
        send_throttled(now, state->thread, ns,
                       find_quota((__u64)BPF_CORE_READ(task, sched_task_group)));
}
