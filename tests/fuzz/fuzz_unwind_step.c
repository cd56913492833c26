/* The step that the kernel and the daemon share, with any rules, registers and stack. */
#include <string.h>

#include "target.h"
#include "unwind_generated.h"
#include "unwind_step.h"

enum {
    RULES = 8,
    STEPS = 64,
};

struct plan {
    struct unwind_frame frame;
    struct unwind_rule rules[RULES];
    uint64_t leaf_code;
};

/* The stack starts at address 0. */
static inline bool unwind_read(void *stack, __u64 address, __u64 *value)
{
    struct bytes rest = bytes_from(*(struct bytes *)stack, address);
    if (rest.size < sizeof(*value))
        return false;
    memcpy(value, rest.data, sizeof(*value));
    return true;
}

void target_run(struct bytes input)
{
    struct plan plan;
    if (!take_plan(&input, &plan, sizeof(plan)))
        return;
    unwind_adapt_to_leaf(&plan.rules[0], plan.leaf_code);
    /* Blocks of their own, so that an index past the end of either is caught. */
    g_autofree struct unwind_frame *frame = g_memdup2(&plan.frame, sizeof(*frame));
    for (int step = 0; step < STEPS; step++) {
        g_autofree struct unwind_rule *rule = g_memdup2(&plan.rules[step % RULES], sizeof(*rule));
        const struct unwind_frame before = *frame;
        enum unwind_end end = unwind_step(frame, rule, &input);
        if (end != UNWIND_GOES_ON) {
            g_assert_true(frame->pc == before.pc && frame->reg[ARCH_SP] == before.reg[ARCH_SP]);
            return;
        }
        g_assert_true(frame->known >> ARCH_SP & 1);
        g_assert_true(rule->kind != UNWIND_UNLEARNED && rule->kind < UNWIND_OUTERMOST);
    }
}

void target_make_seeds(void)
{
    uint64_t stack[32];
    for (size_t i = 0; i < G_N_ELEMENTS(stack); i++)
        stack[i] = 8 * (i + 2);
    for (int kind = UNWIND_DIRECT; kind <= UNWIND_UNSUPPORTED; kind++) {
        struct plan plan = {.frame = {.pc = 0x1000, .known = UINT64_MAX}};
        for (int i = 0; i < RULES; i++) {
            plan.rules[i] = unwind_rule_from_sp(8 * i);
            plan.rules[i].kind = i % 2 ? kind : UNWIND_DIRECT;
            plan.rules[i].place[UNWIND_FP] = i % (UNWIND_LOST + 1);
        }
        seed_add(&plan, sizeof(plan), stack, sizeof(stack));
    }
}
