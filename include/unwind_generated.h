/* Generated code has no rules. Where a function enters or leaves, its frame is not linked in. */
#pragma once

#include "unwind_rule.h"

/* For a frame whose return address is this far above the stack pointer, with nothing saved. */
static inline struct unwind_rule unwind_rule_from_sp(__s32 return_offset)
{
    return (struct unwind_rule){
        .kind = UNWIND_DIRECT,
        .cfa_register = ARCH_SP,
        .cfa_offset = return_offset - ARCH_FRAME_RETURN,
        .place = {[UNWIND_RETURN] = UNWIND_AT_CFA},
        .offset = {[UNWIND_RETURN] = ARCH_FRAME_RETURN},
    };
}

/* Changes an innermost frame's rule if code, its next 8 bytes of x86-64, shows it to be there. */
static inline void unwind_adapt_to_leaf(struct unwind_rule *rule, __u64 code)
{
    if (rule->kind == UNWIND_UNSUPPORTED)
        return;
    __u8 one = code;
    __u32 three = code & 0xffffff;
    __s32 return_offset = 0;
    if (one == 0x55 || one == 0xc3 || one == 0xc2 ||     /* push %rbp; ret */
        (three == 0x248489 && code >> 56 == 0x55) ||     /* HotSpot's stack probe, then push %rbp */
        three == 0xa73b49 ||                             /* its poll on return, */
        (code & 0xff00000000ffff) == 0xc300000000870f || /* and the jump between that and ret */
        (code & 0xffffffffffff) == 0xd1ff08ec8348)       /* the start of CPython's trampoline */
        return_offset = 0;
    else if ((__u32)code == 0x246c8948 && code >> 40 == 0xec8b48) /* mov %rbp,N(%rsp) */
        return_offset = (__u8)(code >> 32) + 8;
    else if ((code & 0xffffffffffff) == 0xc58348ec8b48) /* mov %rsp,%rbp; add $N,%rbp */
        return_offset = (__u8)(code >> 48) + 8;
    else if (three == 0xe58948 || three == 0xec8b48) /* mov %rsp,%rbp */
        return_offset = 8;
    else
        return;
    *rule = unwind_rule_from_sp(return_offset);
}
