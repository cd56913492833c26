/* One step up a stack. The kernel's walk and the daemon's are both compiled from this. */
#pragma once

#include <stdbool.h>

#include "unwind_frame.h"
#include "unwind_rule.h"

/* Reads eight bytes of the stack. Whoever includes this file defines it. */
static inline bool unwind_read(void *stack, __u64 address, __u64 *value);

/* Farther than this above the stack pointer, the frame pointer register holds something else. */
enum {
    UNWIND_MAX_GUESSED_FRAME = 1 << 20
};

#define UNWIND_INLINE static inline __attribute__((always_inline))

UNWIND_INLINE bool unwind_register(const struct unwind_frame *frame, __u64 number, __u64 *value)
{
    if (number >= ARCH_REGISTERS || !(frame->known >> number & 1))
        return false;
    *value = frame->reg[number];
    return true;
}

/* same is the register that holds the value if this frame has left it alone. */
UNWIND_INLINE bool unwind_recover(const struct unwind_frame *frame, const struct unwind_rule *rule,
                                  enum unwind_value which, __u64 same, __u64 cfa, void *stack,
                                  __u64 *value)
{
    __u64 base = cfa;
    switch (rule->place[which]) {
    case UNWIND_SAME:
        return unwind_register(frame, same, value);
    case UNWIND_IN_REGISTER:
        return unwind_register(frame, (__u16)rule->offset[which], value);
    case UNWIND_AT_CFA:
        break;
    case UNWIND_AT_SP:
        base = frame->reg[ARCH_SP];
        break;
    case UNWIND_AT_FP:
        if (!unwind_register(frame, ARCH_FP, &base))
            return false;
        break;
    default:
        return false;
    }
    return unwind_read(stack, base + rule->offset[which], value);
}

UNWIND_INLINE void unwind_enter_caller(struct unwind_frame *frame, __u64 pc, __u64 sp, __u64 fp,
                                       __u64 spare, __u64 known)
{
    frame->pc = pc;
    frame->reg[ARCH_SP] = sp;
    frame->reg[ARCH_FP] = fp;
    frame->reg[ARCH_SPARE] = spare;
    frame->known = known;
}

UNWIND_INLINE bool unwind_find_record(const struct unwind_frame *frame, __u64 *fp)
{
    return unwind_register(frame, ARCH_FP, fp) &&
           *fp - frame->reg[ARCH_SP] <= UNWIND_MAX_GUESSED_FRAME;
}

UNWIND_INLINE enum unwind_end unwind_by_frame_pointer(struct unwind_frame *frame,
                                                      const struct unwind_rule *rule, void *stack)
{
    __u64 fp;
    __u64 pc = 0;
    if (!unwind_find_record(frame, &fp))
        return UNWIND_CUT_NO_RULES;
    __u64 cfa = fp + ARCH_FRAME_CFA;
    if (!ARCH_CALL_BYTES && rule->place[UNWIND_RETURN] == UNWIND_IN_REGISTER) {
        /* The record is the caller's: this frame is not linked in. */
        cfa = frame->reg[ARCH_SP];
        unwind_register(frame, ARCH_RETURN_COLUMN, &pc);
    } else if (!unwind_read(stack, cfa + ARCH_FRAME_FP, &fp) ||
               !unwind_read(stack, cfa + ARCH_FRAME_RETURN, &pc)) {
        return UNWIND_CUT_NO_RULES;
    }
    if (!pc)
        return UNWIND_CUT_NO_RULES;
    unwind_enter_caller(frame, arch_code_address(pc) - 1, cfa, fp, 0,
                        1ULL << ARCH_FP | (ARCH_RECORD_FLOATS ? 0 : 1ULL << ARCH_SP));
    return UNWIND_GOES_ON;
}

/* After a step by frame pointer, a frame's own record can show where its stack pointer was. */
UNWIND_INLINE void unwind_find_sp(struct unwind_frame *frame, const struct unwind_rule *rule)
{
    __u64 fp;
    if (rule->kind != UNWIND_DIRECT || rule->cfa_register != ARCH_SP ||
        rule->place[UNWIND_FP] != UNWIND_AT_CFA || rule->place[UNWIND_RETURN] != UNWIND_AT_CFA ||
        rule->offset[UNWIND_RETURN] - rule->offset[UNWIND_FP] !=
            ARCH_FRAME_RETURN - ARCH_FRAME_FP ||
        !unwind_find_record(frame, &fp))
        return;
    __u64 sp = fp - rule->offset[UNWIND_FP] - rule->cfa_offset;
    if (sp < frame->reg[ARCH_SP])
        return;
    frame->reg[ARCH_SP] = sp;
    frame->known |= 1ULL << ARCH_SP;
}

/* Turns frame into its caller, or says why the stack ends here. */
UNWIND_INLINE enum unwind_end unwind_step(struct unwind_frame *frame,
                                          const struct unwind_rule *rule, void *stack)
{
    __u8 kind = rule->kind;
    if (kind == UNWIND_OUTERMOST)
        return UNWIND_WHOLE;
    if (kind == UNWIND_NO_RULES)
        return unwind_by_frame_pointer(frame, rule, stack);
    if (ARCH_RECORD_FLOATS && !(frame->known >> ARCH_SP & 1))
        unwind_find_sp(frame, rule);

    __u64 cfa;
    if (kind < UNWIND_DIRECT || kind > UNWIND_SIGNAL ||
        !unwind_register(frame, rule->cfa_register, &cfa))
        return UNWIND_CUT_NO_RULES;
    cfa += rule->cfa_offset;
    if (kind != UNWIND_DIRECT) {
        if (!unwind_read(stack, cfa, &cfa))
            return UNWIND_CUT_UNREADABLE;
        cfa += rule->cfa_addend;
    }

    /* In the order that they usually lie on the stack. */
    __u64 spare = 0;
    __u64 fp = 0;
    __u64 pc;
    __u64 known = 1ULL << ARCH_SP;
    /* A call overwrites its caller's link register. */
    if ((ARCH_SPARE != ARCH_RETURN_COLUMN || kind == UNWIND_SIGNAL) &&
        unwind_recover(frame, rule, UNWIND_SPARE, ARCH_SPARE, cfa, stack, &spare))
        known |= 1ULL << ARCH_SPARE;
    if (unwind_recover(frame, rule, UNWIND_FP, ARCH_FP, cfa, stack, &fp))
        known |= 1ULL << ARCH_FP;
    if (!unwind_recover(frame, rule, UNWIND_RETURN, ARCH_RETURN_COLUMN, cfa, stack, &pc))
        return UNWIND_CUT_UNREADABLE;
    pc = arch_code_address(pc);
    /* Coroutines and threads made by hand end their chain with a null return address. */
    if (!pc)
        return UNWIND_WHOLE;

    unwind_enter_caller(frame, kind == UNWIND_SIGNAL ? pc : pc - 1, cfa, fp, spare, known);
    return UNWIND_GOES_ON;
}
