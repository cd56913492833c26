/* What a kernel stack that was taken at a tracepoint says about how it came about. */
#pragma once

#include "recording/model.h"
#include "resolve/unwinder.h"
#include "symbols/kernel_symbols.h"

/* It remembers the part that each address plays, since the same few come again and again. */
struct kernel_roles {
    struct kernel_symbols *symbols; /* may be NULL */
    struct {
        uint64_t address;
        uint8_t role;
    } known[256];
};

/* Drops the innermost frames, which are the tracing's own. */
void kernel_stack_trim_tracing(struct kernel_roles *kernel, struct walked_stack *stack);

/* Drops the frames of the interrupt that took a returning thread's stack; all, if it came late. */
void kernel_stack_trim_nudge(struct kernel_roles *kernel, struct walked_stack *stack);

/* Who made a waking. Of a timer or an interrupt, it drops the frames of the task that it hit. */
enum rec_waker kernel_stack_find_waker(struct kernel_roles *kernel, struct walked_stack *stack);
