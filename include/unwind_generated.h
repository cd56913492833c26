/* Generated code has no rules. Where a function enters or leaves, its frame is not linked in. */
#pragma once

#include <stdbool.h>

#include "unwind_rule.h"

/* For a frame whose return address is this far above the stack pointer, with nothing saved. */
static inline struct unwind_rule unwind_rule_from_sp(__s32 return_offset)
{
    return rule_of_frame(ARCH_SP, return_offset + ARCH_CALL_BYTES);
}

#if ARCH_ARM64

static inline bool unwind_is_return(__u32 instruction)
{
    return instruction == 0xd65f03c0 || (instruction & ~0x400U) == 0xd65f0bff; /* ret, retaa/b */
}

/* Changes an innermost frame's rule if code, its next two instructions, shows it to be there. */
static inline void unwind_adapt_to_leaf(struct unwind_rule *rule, __u64 code)
{
    __u32 next = code;
    __u32 pair = next & 0xfe407fff;     /* without its offset and way of addressing */
    bool enters = pair == 0xa8007bfd || /* stp x29, x30, [sp...] */
                  (next & 0xffc003ff) == 0x910003fd || /* add x29, sp, #N */
                  (next & ~0xc0U) == 0xd503233f ||     /* paciasp, autiasp and the like */
                  (next & ~0xc0U) == 0xd503241f;       /* bti */
    bool leaves = unwind_is_return(next) ||
                  (unwind_is_return(code >> 32) && pair != 0xa8407bfd); /* but ldp x29, x30 */
    if (rule->kind == UNWIND_NO_RULES && (enters || leaves)) {
        rule->place[UNWIND_RETURN] = UNWIND_IN_REGISTER;
        rule->offset[UNWIND_RETURN] = ARCH_RETURN_COLUMN;
    }
}

#else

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

#endif
