/* Tells the daemon when a CPU comes or goes. The kernel takes one such step at a time. */
#pragma once

#include "sampler.h"

/* Of all CPUs, so that the daemon has one word to look at. */
__u64 hotplugs;

/* Going down, this step ends the CPU's perf events for good. Coming up, it allows new ones. */
static __always_inline void note_perf_step(__u32 cpu)
{
    struct sampler_counts *counts = bpf_map_lookup_elem(&sampler_counts, &cpu);
    if (!counts)
        return;
    counts->last_busy_tick_ns = 0;
    counts->hotplug_ns = bpf_ktime_get_ns();
    arch_publish(&counts->hotplugs, counts->hotplugs + 1);
    arch_publish(&hotplugs, hotplugs + 1);
    wake_daemon();
}

/* A CPU's last switch may not be traced. Now that it is dead, another can write to its ring. */
static __always_inline void note_offline(__u32 cpu)
{
    struct sched_writer writer;
    if (!trace_scheduler || !sched_writer_open_for(&writer, cpu, bpf_ktime_get_ns()))
        return;
    if (sched_put_event(&writer, EVENT_OFFLINE, THREAD_IDLE, 0))
        writer.ring->current = THREAD_IDLE;
    sched_writer_close(&writer);
}

SEC("tp_btf/cpuhp_exit")
int on_hotplug_step(const __u64 *arguments)
{
    __u32 cpu = arguments[0];
    __u32 step = arguments[2];
    bool failed = (int)arguments[3];
    if (step == bpf_core_enum_value(enum cpuhp_state, CPUHP_AP_PERF_ONLINE))
        note_perf_step(cpu);
    else if (step == bpf_core_enum_value(enum cpuhp_state, CPUHP_TEARDOWN_CPU) && !failed)
        note_offline(cpu);
    return 0;
}
