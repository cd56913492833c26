/* For profctl count, which attaches these to a profd of its own: each hit is an extra sample. */
#pragma once

#include "probe_filter.h"
#include "take_stack.h"

static __always_inline bool sample_hit(void *context, union probe_filter filter)
{
    struct walk *walk = begin_sample(SCRATCH_PROBE, SAMPLE_EXTRA);
    if (!walk)
        return false;
    struct sample_record *sample = &walk->sample;
    const struct task_info *task = &sample->task;
    if (!describe_task(bpf_get_current_task_btf(), &sample->task, SCRATCH_PROBE) ||
        (filter.pid ? task->pid != filter.pid : is_profds(task)))
        return true;
    sample->weight_ns = 1;
    if (filter.kernel_stack)
        take_kernel_stack(context, sample);
    if (filter.user_stack)
        take_user_stack(walk);
    return (!sample->frame_count && !sample->user_pc) || send_stack(walk);
}

static __always_inline int on_hit(void *context)
{
    union probe_filter filter = {.cookie = bpf_get_attach_cookie(context)};
    struct sampler_counts *counts = own_counts();
    if (!counts || (filter.cpu_plus_one && filter.cpu_plus_one != bpf_get_smp_processor_id() + 1))
        return 0;
    /* A user probe's program can be preempted by another, which would need its scratch space. */
    bool busy = __sync_lock_test_and_set(&counts->probing, 1);
    if (busy || !sample_hit(context, filter))
        __sync_fetch_and_add(&counts->extra_lost, 1);
    if (!busy)
        counts->probing = 0;
    return 0;
}

SEC("kprobe")
int on_function_hit(void *context)
{
    return on_hit(context);
}

SEC("tracepoint")
int on_tracepoint_hit(void *context)
{
    return on_hit(context);
}
