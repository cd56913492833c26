/* Runs on every tick of each CPU's clock event. */
#pragma once

#include "sched_trace.h"
#include "stack_copy.h"
#include "stack_map.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct sampler_counts);
} sampler_counts SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct walk);
} sample_walks SEC(".maps");

/* The daemon keeps this equal to the clock events' period. */
__u32 tick_period_ns;

enum {
    DOORBELL_PAUSE_NS = 2000000
};

/* Interrupt handlers and softirqs run on stacks of their own. */
static __always_inline bool on_interrupt_stack(const struct bpf_perf_event_data *tick,
                                               struct task_struct *task)
{
    __u64 sp = arch_sampled_sp(tick);
    return sp < (__u64)BPF_CORE_READ(task, stack) || sp > (__u64)bpf_task_pt_regs(task);
}

/* The kernel drops ticks silently, as when a map call is under way on this CPU. */
static __always_inline void count_skipped_ticks(struct sampler_counts *counts, __u64 now,
                                                __u64 period)
{
    __u64 pause = now - counts->last_busy_tick_ns;
    if (counts->last_busy_tick_ns && period == counts->last_period_ns && pause > period / 8 * 15)
        counts->skipped += (pause + period / 8) / period - 1;
    counts->last_busy_tick_ns = now;
    counts->last_period_ns = period;
}

static long enter_kernel_call(__u32 round, struct sample_record **context)
{
    struct sample_record *sample = *context;
    __u64 index = (__u64)round + 1;
    barrier_var(index);
    if (index >= sample->frame_count || index >= MAX_KERNEL_FRAMES)
        return 1;
    sample->frames[index]--;
    return 0;
}

static __always_inline void take_kernel_stack(void *context, struct sample_record *sample)
{
    long bytes = bpf_get_stack(context, sample->frames, MAX_KERNEL_FRAMES * sizeof(__u64), 0);
    sample->frame_count = bytes > 0 ? bytes / sizeof(__u64) : 0;
    /* A return address may lie past its function's end. */
    bpf_loop(MAX_KERNEL_FRAMES, enter_kernel_call, &sample, 0);
}

static __always_inline void take_user_stack(struct task_struct *task, struct walk *walk)
{
    struct sample_record *sample = &walk->sample;
    const struct mm_struct *mm = task->mm;
    sample->table_version = 0;
    /* Kernel threads have no user stack, nor has a thread that is exiting or halfway through exec.
     */
    if (!mm || task->flags & (PF_KTHREAD | PF_IO_WORKER) || !mm->start_code) {
        sample->user_pc = 0;
        sample->end = UNWIND_WHOLE;
        return;
    }
    sample->instance = (struct program_instance){
        .process_start_ns = sample->task.process_start_ns,
        .exec_count = task->self_exec_id,
        .stack_start = mm->start_stack,
    };
    sample->code_pages = mm->exec_vm;
    sample->jit_table_version = 0;
    sample->mount_namespace = task->nsproxy->mnt_ns->ns.inum;
    sample->inner_pid = innermost_tid(task->group_leader);
    sample->uid = bpf_get_current_uid_gid();
    arch_user_frame(task, &walk->frame);
    sample->user_pc = walk->frame.pc;
    sample->end = UNWIND_GOES_ON;

    __u16 kernel_frames = sample->frame_count;
    if (!walk_user_stack(walk)) {
        arch_user_frame(task, &walk->frame);
        sample->frame_count = kernel_frames;
        sample->end = UNWIND_GOES_ON;
    }
}

static __always_inline bool send_unfinished(const struct task_struct *task, struct walk *walk)
{
    struct sample_record *sample = &walk->sample;
    sample->header = record_header_now(RECORD_SAMPLE);
    sample->stack = SAMPLE_PART_STACK;
    if (!send_stack_copy(task, walk))
        sample->end = UNWIND_CUT_NO_ROOM;
    return send_sample(sample);
}

SEC("perf_event")
int on_tick(struct bpf_perf_event_data *tick)
{
    __u32 cpu = bpf_get_smp_processor_id();
    __u32 only = 0;
    struct sampler_counts *counts = bpf_map_lookup_elem(&sampler_counts, &cpu);
    struct walk *walk = bpf_map_lookup_elem(&sample_walks, &only);
    if (!counts || !walk)
        return 0;
    trace_current_thread();

    struct sample_record *sample = &walk->sample;
    struct task_struct *task = bpf_get_current_task_btf();
    bool idle = !task->pid && !on_interrupt_stack(tick, task);
    if (idle || !describe_task(task, &sample->task, SCRATCH_IRQS_OFF)) {
        counts->idle += idle;
        counts->outside += !idle;
        counts->last_busy_tick_ns = 0;
        return 0;
    }
    __u64 now = bpf_ktime_get_ns();
    sample->weight_ns = tick_period_ns;
    count_skipped_ticks(counts, now, sample->weight_ns);

    sample->frame_count = 0;
    if (arch_sampled_in_kernel(tick))
        take_kernel_stack(tick, sample);
    take_user_stack(task, walk);

    bool unfinished = sample->end == UNWIND_GOES_ON;
    if (!(unfinished ? send_unfinished(task, walk) : send_by_stack_map(sample, counts)))
        counts->ring_full++;
    /* The sooner the daemon learns, the fewer copies; and a brief process's files are still there.
     */
    if ((unfinished || sample_ring_used() > sample_ring_bytes / 4) &&
        now - counts->last_doorbell_ns > DOORBELL_PAUSE_NS) {
        counts->last_doorbell_ns = now;
        wake_daemon();
    }
    return 0;
}
