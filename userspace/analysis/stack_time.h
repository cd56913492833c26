/* Where threads spent their time, as one stream that every profile and export is made from. */
#pragma once

#include "analysis/view.h"

enum stack_kind {
    STACKS_CPU,
    STACKS_OFFCPU, /* blocked */
    STACKS_WALL,   /* running, waiting for a CPU and blocked */
    STACKS_WAKEUP, /* blocked, with who ended it */
};

struct stack_time {
    uint32_t thread;
    enum rec_state state;
    uint32_t stack; /* 0 if this time has none */
    bool truncated;
    uint64_t ns;
    /* When it was: exactly, from start_ns for ns; or else it is an estimate, sampled at start_ns.
     */
    uint64_t start_ns;
    bool exact;
    const struct rec_block *block; /* NULL unless it is blocked time that a block stands for */
    uint32_t cpu;                  /* of running time */
};

typedef void stack_time_fn(void *context, const struct stack_time *time);

/*
 * Of the view's threads and range, in no particular order. A thread's blocked and waiting times add
 * up to what its activities say.
 */
void view_visit_stack_times(const struct view *view, enum stack_kind kind, stack_time_fn *visit,
                            void *context);
