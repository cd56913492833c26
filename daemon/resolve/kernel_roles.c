#include "resolve/kernel_roles.h"

#include <string.h>

#include "symbols/interrupts.h"

enum {
    MOST_TRACING_FRAMES = 6
};

static const char *const tracing[] = {"bpf_trace_run", "__bpf_trace_", "__traceiter_", NULL};
static const char *const timers[] = {"hrtimer_wakeup",  "__hrtimer_run_queues", "hrtimer_interrupt",
                                     "process_timeout", "call_timer_fn",        NULL};

enum role {
    ROLE_NOT_KERNEL,
    ROLE_OTHER,
    ROLE_TRACING,
    ROLE_SCHEDULE,
    ROLE_TIMER,
    ROLE_INTERRUPT_ENTRY,
};

static bool is_one_of(const char *function, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (g_str_has_prefix(function, *prefixes))
            return true;
    return false;
}

static enum role find_role(struct kernel_symbols *symbols, uint64_t address)
{
    struct kernel_name name;
    if (!kernel_symbols_find(symbols, address, &name))
        return ROLE_OTHER;
    if (is_interrupt_entry(name.function))
        return ROLE_INTERRUPT_ENTRY;
    if (is_one_of(name.function, timers))
        return ROLE_TIMER;
    if (is_one_of(name.function, tracing))
        return ROLE_TRACING;
    return strcmp(name.function, "__schedule") == 0 ? ROLE_SCHEDULE : ROLE_OTHER;
}

static enum role role_at(struct kernel_roles *kernel, const struct walked_stack *stack,
                         uint32_t index)
{
    if (!kernel->symbols || index >= stack->count ||
        frame_kind(stack->frames[index]) != FRAME_KERNEL)
        return ROLE_NOT_KERNEL;
    uint64_t address = stack->frames[index];
    if (!kernel_symbols_is_permanent(kernel->symbols, address))
        return find_role(kernel->symbols, address);
    size_t slot = hash_word(0, address) % G_N_ELEMENTS(kernel->known);
    if (kernel->known[slot].address != address) {
        kernel->known[slot].address = address;
        kernel->known[slot].role = find_role(kernel->symbols, address);
    }
    return kernel->known[slot].role;
}

static void drop_innermost(struct walked_stack *stack, uint32_t count)
{
    stack->count -= count;
    memmove(stack->frames, stack->frames + count, stack->count * sizeof(*stack->frames));
}

void kernel_stack_trim_tracing(struct kernel_roles *kernel, struct walked_stack *stack)
{
    uint32_t own = 0;
    for (uint32_t i = 0; i < MOST_TRACING_FRAMES && (!own || own == i); i++)
        if (role_at(kernel, stack, i) == ROLE_TRACING)
            own = i + 1;
    drop_innermost(stack, own);
}

void kernel_stack_trim_nudge(struct kernel_roles *kernel, struct walked_stack *stack)
{
    if (!kernel->symbols)
        return;
    enum role role;
    uint32_t own = 0;
    while ((role = role_at(kernel, stack, own)) && role != ROLE_SCHEDULE)
        own++;
    drop_innermost(stack, role ? own : stack->count);
}

enum rec_waker kernel_stack_find_waker(struct kernel_roles *kernel, struct walked_stack *stack)
{
    enum rec_waker waker = role_at(kernel, stack, 0) ? REC_WAKER_THREAD : REC_WAKER_UNKNOWN;
    uint32_t own = stack->count;
    enum role role;
    for (uint32_t i = 0; (role = role_at(kernel, stack, i)); i++) {
        bool is_entry = role == ROLE_INTERRUPT_ENTRY;
        if (is_entry || role == ROLE_TIMER) {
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
