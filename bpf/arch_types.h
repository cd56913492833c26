/* The kernel's types that differ by architecture. Included by kernel.h alone. */
#pragma once

#ifdef __TARGET_ARCH_arm64

struct pt_regs {
    __u64 regs[31], pc, pstate;
    __s32 syscallno;
};

struct thread_struct {
    struct {
        unsigned long tp_value;
    } uw;
};

#else

struct pt_regs {
    unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
    unsigned long orig_ax, ip, cs, sp;
};

struct thread_struct {
    unsigned long fsbase;
};

#endif
