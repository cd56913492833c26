/* The same as arch_x86.h, for arm64. Included by arch_registers.h alone. */
#pragma once

/* Deferred work comes in as one of the interrupts between CPUs, and any of those will do. */
#define ARCH_SELF_INTERRUPT "tp_btf/ipi_entry"

struct bpf_perf_event_data {
    __u64 registers[31], sp, pc, pstate;
};

enum {
    PSTATE_LEVEL = 0xc,
    PSTATE_32_BIT = 0x10,
    NO_SYSTEM_CALL = -1,
    CLONE = 220,
    EXECVE = 221,
    EXECVEAT = 281,
    CLONE3 = 435,
};

static __always_inline bool arch_sampled_in_kernel(const struct bpf_perf_event_data *tick)
{
    return read_once(tick->pstate) & PSTATE_LEVEL;
}

static __always_inline __u64 arch_sampled_sp(const struct bpf_perf_event_data *tick)
{
    return tick->sp;
}

static __always_inline void arch_user_frame(struct task_struct *task, struct unwind_frame *frame)
{
    const struct pt_regs *regs = (const struct pt_regs *)bpf_task_pt_regs(task);
    /* They start with x0 to x30 and sp, as DWARF numbers them. */
    bpf_probe_read_kernel(frame->reg, sizeof(frame->reg), regs);
    frame->known = regs->pstate & PSTATE_32_BIT ? 0 : (1ULL << ARCH_REGISTERS) - 1;

    /* An exec ends at a new program's start, with no call before that and no number in x8. */
    int call = regs->syscallno;
    bool is_new_program = (call == EXECVE || call == EXECVEAT) && !frame->reg[8];
    frame->pc = regs->pc - (call != NO_SYSTEM_CALL && !is_new_program);
}

static __always_inline bool arch_entered_by_system_call(struct task_struct *task)
{
    return ((const struct pt_regs *)bpf_task_pt_regs(task))->syscallno != NO_SYSTEM_CALL;
}

static __always_inline bool arch_is_unborn_thread(struct task_struct *task)
{
    const struct pt_regs *regs = (const struct pt_regs *)bpf_task_pt_regs(task);
    return !regs->regs[0] &&
           (regs->syscallno == CLONE3 || (regs->syscallno == CLONE && regs->regs[1]));
}

/* As of the thread's last switch, since it sets the register without the kernel. */
static __always_inline __u64 arch_thread_pointer(const struct task_struct *task)
{
    return task->thread.uw.tp_value;
}

/*
 * glibc's ends at the thread pointer, and its size differs by version. But it holds the word that
 * the kernel is to clear when the thread ends. The Python walk checks what it finds there.
 */
static __always_inline __u64 arch_control_block(const struct task_struct *task)
{
    enum {
        GLIBC_TID = 0xd0
    };
    __u64 tid = (__u64)BPF_CORE_READ(task, clear_child_tid);
    return tid ? tid - GLIBC_TID : 0;
}

static __always_inline void arch_publish(__u64 *place, __u64 value)
{
    __sync_lock_test_and_set(place, value);
}
