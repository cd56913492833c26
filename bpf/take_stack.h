/* Takes the current thread's stacks, and sends them as a sample. */
#pragma once

#include "counts.h"
#include "scope.h"
#include "stack_copy.h"
#include "stack_map.h"

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SCRATCHES_THAT_WALK);
    __type(key, __u32);
    __type(value, struct walk);
} walks SEC(".maps");

enum {
    DOORBELL_PAUSE_NS = 2000000,
    COPIES_PER_DOORBELL = 32,
    STALL_NS = 20000000
};

/* With no frames yet. */
static __always_inline struct walk *begin_sample(enum scratch scratch, enum sample_purpose purpose)
{
    __u32 index = scratch;
    struct walk *walk = bpf_map_lookup_elem(&walks, &index);
    if (walk) {
        walk->sample.purpose = purpose;
        walk->sample.frame_count = 0;
        walk->sample.table_version = 0;
        walk->sample.user_pc = 0;
        walk->sample.end = UNWIND_WHOLE;
    }
    return walk;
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
DEFINE_BURST(enter_kernel_calls, enter_kernel_call)

/* bytes is what a helper returned for the sample's frames. */
static __always_inline void accept_kernel_stack(struct sample_record *sample, long bytes)
{
    sample->frame_count = bytes > 0 ? bytes / sizeof(__u64) : 0;
    /* A return address may lie past its function's end. */
    bpf_loop(bursts_for(MAX_KERNEL_FRAMES), enter_kernel_calls, &sample, 0);
}

static __always_inline void take_kernel_stack(void *context, struct sample_record *sample)
{
    accept_kernel_stack(
        sample, bpf_get_stack(context, sample->frames, MAX_KERNEL_FRAMES * sizeof(__u64), 0));
}

/* False if it has none: a kernel thread, or one that is starting, exiting or in mid-exec. */
static __always_inline bool begin_user_stack(struct task_struct *task, struct walk *walk)
{
    struct sample_record *sample = &walk->sample;
    const struct mm_struct *mm = task->mm;
    if (!mm || task->flags & (PF_KTHREAD | PF_IO_WORKER) || !mm->start_code ||
        arch_is_unborn_thread(task))
        return false;
    sample->instance = (struct program_instance){
        .process_start_ns = sample->task.process_start_ns,
        .exec_count = task->self_exec_id,
        .stack_start = mm->start_stack,
    };
    sample->code_pages = mm->exec_vm;
    sample->jit_table_version = 0;
    sample->mount_namespace = task->nsproxy->mnt_ns->ns.inum;
    sample->inner_pid = innermost_tid(task->group_leader);
    sample->uid = task->real_cred->euid.val;
    arch_user_frame(task, &walk->frame);
    sample->user_pc = walk->frame.pc;
    sample->end = UNWIND_GOES_ON;
    return true;
}

/* Global, as is the next, so that the verifier goes through it once. */
__noinline int take_user_stack(struct walk *walk)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (!walk || !begin_user_stack(task, walk))
        return 0;
    __u16 kernel_frames = walk->sample.frame_count;
    walk->can_wait = false;
    begin_python_walk(&walk->python);
    if (!walk_user_stack(walk)) {
        python_stack_clear(&walk->python.stack);
        arch_user_frame(task, &walk->frame);
        walk->sample.frame_count = kernel_frames;
        walk->sample.end = UNWIND_GOES_ON;
    }
    /* It may have an interpreter that the daemon has yet to find. */
    if (walk->sample.end == UNWIND_GOES_ON && !walk->python.stack.minor)
        python_walk_as_any(&walk->python);
    return 0;
}

/* While the daemon sets this, its room for copies is kept for CPU samples and stalls. */
bool daemon_is_behind;

static __always_inline bool is_stall(const struct sample_record *sample)
{
    return sample->purpose == SAMPLE_BLOCKED && sample->woken_ns - sample->blocked_ns >= STALL_NS;
}

static __always_inline bool send_unfinished(struct walk *walk)
{
    struct sample_record *sample = &walk->sample;
    sample->header = record_header_now(RECORD_SAMPLE);
    sample->stack = SAMPLE_PART_STACK;
    bool may_copy = !daemon_is_behind || sample->purpose == SAMPLE_CPU || is_stall(sample);
    if (!may_copy || !send_stack_copy(bpf_get_current_task_btf(), walk))
        sample->end = UNWIND_CUT_NO_ROOM;
    return send_sample(sample);
}

/* False if the ring had no room. Its last eighth is for the regular CPU samples alone. */
__noinline int send_stack(struct walk *walk)
{
    struct sampler_counts *counts = own_counts();
    if (!walk || !counts)
        return false;
    struct sample_record *sample = &walk->sample;
    __u64 used = sample_ring_used();
    if (sample->purpose != SAMPLE_CPU && used > sample_ring_bytes / 8 * 7)
        return false;
    bool unfinished = sample->end == UNWIND_GOES_ON;
    bool sent = unfinished ? send_unfinished(walk) : send_by_stack_map(sample, counts);

    /* A brief process's files must be opened while they are there. Waking costs many copies. */
    __u64 now = sample->header.time_ns;
    counts->waiting_copies += unfinished;
    bool is_urgent =
        unfinished && (!walk->can_wait || counts->waiting_copies >= COPIES_PER_DOORBELL);
    if ((is_urgent || used > sample_ring_bytes / 4) &&
        now - counts->last_doorbell_ns > DOORBELL_PAUSE_NS) {
        counts->last_doorbell_ns = now;
        counts->waiting_copies = 0;
        wake_daemon();
    }
    return sent;
}
