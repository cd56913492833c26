/* How to get from one frame to its caller: call frame information, cut down to what that needs. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#include "arch.h"

/* Rules are learned a page of a file at a time. */
enum {
    UNWIND_PAGE_BYTES = 4096
};

enum unwind_kind {
    UNWIND_UNLEARNED,   /* only in the kernel's cache: ask the daemon */
    UNWIND_DIRECT,      /* CFA = cfa_register + cfa_offset */
    UNWIND_INDIRECT,    /* CFA = *(cfa_register + cfa_offset) + cfa_addend */
    UNWIND_SIGNAL,      /* as INDIRECT; the "caller" was interrupted and made no call */
    UNWIND_NO_RULES,    /* the file says nothing about this code: follow the frame pointer */
    UNWIND_OUTERMOST,   /* a thread's entry point */
    UNWIND_UNSUPPORTED, /* the file has rules that these fields cannot hold */
};

/* The values that a step recovers. The caller's stack pointer is the CFA. */
enum unwind_value {
    UNWIND_RETURN,
    UNWIND_FP,
    UNWIND_SPARE,
    UNWIND_VALUES
};

enum unwind_place {
    UNWIND_SAME,        /* this frame has not changed it */
    UNWIND_AT_CFA,      /* in memory at CFA + offset */
    UNWIND_AT_SP,       /* in memory at this frame's stack pointer + offset */
    UNWIND_AT_FP,       /* in memory at this frame's frame pointer + offset */
    UNWIND_IN_REGISTER, /* in the register that offset numbers */
    UNWIND_LOST,
};

/* Fields that a kind does not use are zero, so that rules compare as bytes. */
struct unwind_rule {
    __s32 cfa_offset;
    __s16 offset[UNWIND_VALUES];
    __u8 place[UNWIND_VALUES];
    __u8 kind;
    __u8 cfa_register;
    __s8 cfa_addend;
};
_Static_assert(sizeof(struct unwind_rule) == 16, "four rules to a cache line");

/* For a frame that a call has made, and that has saved no register. */
static inline struct unwind_rule rule_of_frame(__u8 cfa_register, __s32 cfa_offset)
{
    return (struct unwind_rule){
        .kind = UNWIND_DIRECT,
        .cfa_register = cfa_register,
        .cfa_offset = cfa_offset,
        .place = {[UNWIND_RETURN] = ARCH_CALL_BYTES ? UNWIND_AT_CFA : UNWIND_SAME},
        .offset = {[UNWIND_RETURN] = -ARCH_CALL_BYTES},
    };
}

/* Nothing calls a signal trampoline, so its return address is its start and not past a call. */
static inline __u64 unwind_naming_offset(const struct unwind_rule *rule, bool is_leaf)
{
    return rule->kind == UNWIND_SIGNAL && !is_leaf;
}

/* A rule holds from start, an offset into its page, up to the next row. */
struct unwind_row {
    __u32 start;
    struct unwind_rule rule;
};
