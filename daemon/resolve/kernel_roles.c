#include "resolve/kernel_roles.h"

#include <string.h>

#include "symbols/interrupts.h"

enum {
    MOST_TRACING_FRAMES = 6
};

static const char *const tracing[] = {"bpf_trace_run", "__bpf_trace_", "__traceiter_", NULL};
static const char *const timers[] = {"hrtimer_wakeup",  "__hrtimer_run_queues", "hrtimer_interrupt",
                                     "process_timeout", "call_timer_fn",        NULL};

static const char *function_at(struct kernel_symbols *kernel, const struct walked_stack *stack,
                               uint32_t index)
{
    struct kernel_name name;
    if (!kernel || index >= stack->count || frame_kind(stack->frames[index]) != FRAME_KERNEL)
        return NULL;
    return kernel_symbols_find(kernel, stack->frames[index], &name) ? name.function : "";
}

static bool is_one_of(const char *function, const char *const *prefixes)
{
    for (; function && *prefixes; prefixes++)
        if (function[0] == **prefixes && g_str_has_prefix(function, *prefixes))
            return true;
    return false;
}

static void drop_innermost(struct walked_stack *stack, uint32_t count)
{
    stack->count -= count;
    memmove(stack->frames, stack->frames + count, stack->count * sizeof(*stack->frames));
}

void kernel_stack_trim_tracing(struct kernel_symbols *kernel, struct walked_stack *stack)
{
    uint32_t own = 0;
    for (uint32_t i = 0; i < MOST_TRACING_FRAMES && (!own || own == i); i++)
        if (is_one_of(function_at(kernel, stack, i), tracing))
            own = i + 1;
    drop_innermost(stack, own);
}

void kernel_stack_trim_nudge(struct kernel_symbols *kernel, struct walked_stack *stack)
{
    if (!kernel)
        return;
    const char *function;
    uint32_t own = 0;
    while ((function = function_at(kernel, stack, own)) && strcmp(function, "__schedule") != 0)
        own++;
    drop_innermost(stack, function ? own : stack->count);
}

enum rec_waker kernel_stack_find_waker(struct kernel_symbols *kernel, struct walked_stack *stack)
{
    enum rec_waker waker = function_at(kernel, stack, 0) ? REC_WAKER_THREAD : REC_WAKER_UNKNOWN;
    uint32_t own = stack->count;
    const char *function;
    for (uint32_t i = 0; (function = function_at(kernel, stack, i)); i++) {
        bool is_entry = is_interrupt_entry(function);
        if (is_entry || is_one_of(function, timers)) {
            own = i + 1;
            waker = is_entry && waker != REC_WAKER_TIMER ? REC_WAKER_INTERRUPT : REC_WAKER_TIMER;
        }
        if (is_entry)
            break;
    }
    if (waker == REC_WAKER_TIMER || waker == REC_WAKER_INTERRUPT) {
        stack->count = own;
        stack->end = UNWIND_WHOLE;
    }
    return waker;
}
