/* Runs on every tick of each CPU's clock event. */
#pragma once

#include "take_stack.h"
#include "threads.h"

const volatile bool trace_scheduler;

/* The daemon keeps these equal to the clock events' periods. */
__u32 tick_period_ns, extra_tick_period_ns;
/* A power of two. Above 1 while the daemon sheds samples; those that are kept weigh as much more.
 */
__u32 ticks_per_sample = 1;

/* Interrupt handlers and softirqs run on stacks of their own. */
static __always_inline bool is_idling(const struct bpf_perf_event_data *tick,
                                      struct task_struct *task)
{
    if (task->pid)
        return false;
    __u64 sp = arch_sampled_sp(tick);
    return sp >= (__u64)task->stack && sp <= (__u64)bpf_task_pt_regs(task);
}

/* The kernel drops ticks silently, as when a map call is under way on this CPU. */
static __always_inline void count_skipped_ticks(struct sampler_counts *counts, __u64 now,
                                                __u32 period)
{
    __u64 pause = now - counts->last_busy_tick_ns;
    if (counts->last_busy_tick_ns && period == counts->last_period_ns &&
        pause > (__u64)period / 8 * 15)
        counts->skipped += (pause + period / 8) / period - 1;
    counts->last_busy_tick_ns = now;
    counts->last_period_ns = period;
}

/* A recording holds a sample's weight in 32 bits. */
static __always_inline __u64 ticks_to_a_sample(__u32 period_ns)
{
    __u64 ticks = ticks_per_sample;
    for (int halved = 0; halved < 8 && ticks * period_ns >> 32; halved++)
        ticks /= 2;
    return ticks;
}

static __always_inline bool sample_tick(struct bpf_perf_event_data *tick, struct walk *walk,
                                        __u64 weight_ns)
{
    walk->sample.weight_ns = weight_ns;
    if (arch_sampled_in_kernel(tick))
        take_kernel_stack(tick, &walk->sample);
    take_user_stack(walk);
    return send_stack(walk);
}

SEC("perf_event")
int on_tick(struct bpf_perf_event_data *tick)
{
    struct sampler_counts *counts = own_counts();
    struct walk *walk = begin_sample(SCRATCH_IRQS_OFF, SAMPLE_CPU);
    if (!counts || !walk)
        return 0;
    __u64 now = bpf_ktime_get_ns();
    if (trace_scheduler)
        trace_current_thread(now);

    struct task_struct *task = bpf_get_current_task_btf();
    bool idle = is_idling(tick, task);
    if (idle || !describe_task(task, &walk->sample.task, SCRATCH_IRQS_OFF)) {
        counts->idle += idle;
        counts->outside += !idle;
        counts->last_busy_tick_ns = 0;
        return 0;
    }
    count_skipped_ticks(counts, now, tick_period_ns);
    __u64 ticks = ticks_to_a_sample(tick_period_ns);
    if (counts->thinned_ticks[0]++ & (ticks - 1))
        counts->shed++;
    else if (!sample_tick(tick, walk, ticks * tick_period_ns))
        counts->ring_full++;
    return 0;
}

/* For a second clock, which runs while a client asks for a higher rate. */
SEC("perf_event")
int on_extra_tick(struct bpf_perf_event_data *tick)
{
    struct sampler_counts *counts = own_counts();
    struct walk *walk = begin_sample(SCRATCH_IRQS_OFF, SAMPLE_EXTRA);
    struct task_struct *task = bpf_get_current_task_btf();
    if (!counts || !walk || is_idling(tick, task) ||
        !describe_task(task, &walk->sample.task, SCRATCH_IRQS_OFF))
        return 0;
    __u64 ticks = ticks_to_a_sample(extra_tick_period_ns);
    if (counts->thinned_ticks[1]++ & (ticks - 1) ||
        !sample_tick(tick, walk, ticks * extra_tick_period_ns))
        counts->extra_lost++;
    return 0;
}
