/* Where a stack walk stands. */
#pragma once

#include <linux/types.h>

#include "arch.h"

struct unwind_frame {
    /* An address inside the instruction that this frame is at, so for a caller its call. */
    __u64 pc;
    __u64 reg[ARCH_REGISTERS];
    /* A bit for each register that holds this frame's value. Without its bit, sp may be too low. */
    __u64 known;
};

enum unwind_end {
    UNWIND_GOES_ON,
    UNWIND_WHOLE,
    UNWIND_CUT_TOO_DEEP,
    UNWIND_CUT_NO_RULES,
    UNWIND_CUT_UNREADABLE,
    UNWIND_CUT_UNMAPPED,
    UNWIND_CUT_NO_ROOM,
};
