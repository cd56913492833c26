/* What the kernel programs know about x86-64. Included by arch_registers.h alone. */
#pragma once

/* Where the interrupt that a CPU sends itself, for deferred work, comes in. */
#define ARCH_SELF_INTERRUPT "tp_btf/irq_work_entry"

/* What a perf-event program is given. Its layout is ABI, and not relocated. */
struct bpf_perf_event_data {
    __u64 registers[21];
};

enum {
    SAMPLED_CS = 17,
    SAMPLED_SP = 19,
    USER_32_BIT_CS = 0x23,
    PRIVILEGE_MASK = 3
};

static __always_inline bool arch_sampled_in_kernel(const struct bpf_perf_event_data *tick)
{
    return !(read_once(tick->registers[SAMPLED_CS]) & PRIVILEGE_MASK);
}

static __always_inline __u64 arch_sampled_sp(const struct bpf_perf_event_data *tick)
{
    return tick->registers[SAMPLED_SP];
}

static __always_inline void arch_user_frame(struct task_struct *task, struct unwind_frame *frame)
{
    const struct pt_regs *regs = (const struct pt_regs *)bpf_task_pt_regs(task);
    __u64 *reg = frame->reg;
    reg[0] = regs->ax;
    reg[1] = regs->dx;
    reg[2] = regs->cx;
    reg[3] = regs->bx;
    reg[4] = regs->si;
    reg[5] = regs->di;
    reg[6] = regs->bp;
    reg[7] = regs->sp;
    reg[8] = regs->r8;
    reg[9] = regs->r9;
    reg[10] = regs->r10;
    reg[11] = regs->r11;
    reg[12] = regs->r12;
    reg[13] = regs->r13;
    reg[14] = regs->r14;
    reg[15] = regs->r15;
    /* The rules are for 64-bit code: a 32-bit process gets its leaf and no more. */
    frame->known = (__u16)regs->cs == USER_32_BIT_CS ? 0 : (1 << ARCH_REGISTERS) - 1;

    /* SYSCALL leaves its return address in rcx. It may be the last instruction of its function. */
    bool in_system_call = (long)regs->orig_ax >= 0 && regs->cx == regs->ip;
    frame->pc = regs->ip - in_system_call;
}

static __always_inline bool arch_entered_by_system_call(struct task_struct *task)
{
    return (long)((const struct pt_regs *)bpf_task_pt_regs(task))->orig_ax >= 0;
}

/* It has its parent's registers, but a stack of its own with nothing on it yet. */
static __always_inline bool arch_is_unborn_thread(struct task_struct *task)
{
    enum {
        CLONE = 56,
        CLONE3 = 435
    };
    const struct pt_regs *regs = (const struct pt_regs *)bpf_task_pt_regs(task);
    return !regs->ax && (regs->orig_ax == CLONE3 || (regs->orig_ax == CLONE && regs->si));
}

/* C libraries put a thread's control block right above its stack. */
static __always_inline __u64 arch_thread_pointer(const struct task_struct *task)
{
    return task->thread.fsbase;
}

/* What pthread_self() returns. */
static __always_inline __u64 arch_control_block(const struct task_struct *task)
{
    return arch_thread_pointer(task);
}

/* Stores a value so that another CPU that sees it also sees every store before it. */
static __always_inline void arch_publish(__u64 *place, __u64 value)
{
    compiler_barrier();
    *(volatile __u64 *)place = value;
}
