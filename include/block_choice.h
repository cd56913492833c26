/*
 * Which blocks get their stack taken. Those above a threshold all do; briefer ones by chance, in
 * proportion to their length, each then standing for the threshold. The threshold follows the load,
 * so that stack walks cost the same however many threads sleep.
 */
#pragma once

#include "frame.h"

enum {
    BLOCK_LEAST_THRESHOLD_BITS = 20, /* 1 ms */
    BLOCK_MOST_DOUBLINGS = 24,
    BLOCK_PERIOD_BITS = 27, /* 134 ms */
    /* For each CPU and period. The threshold doubles at the first, and halves below the second. */
    BLOCK_MANY_STACKS = 48,
    BLOCK_FEW_STACKS = 12,
    /* A block that is unusually long for its thread is taken even if it is below the threshold. */
    BLOCK_UNUSUAL_FACTOR = 4,
    BLOCK_UNUSUAL_STACKS = 16,
    BLOCK_USUAL_DECAY = 16,
};

/* One CPU's. It starts as zeros. */
struct block_budget {
    __u32 period;
    __u8 doublings, taken, unusual;
};

#define BLOCK_NOT_TAKEN (~0ULL)

static inline void block_budget_start_period(struct block_budget *budget, __u32 period)
{
    __u32 quiet = period - budget->period - (budget->taken >= BLOCK_FEW_STACKS);
    budget->doublings = budget->doublings > quiet ? budget->doublings - quiet : 0;
    budget->period = period;
    budget->taken = budget->unusual = 0;
}

/* The weight of a block that ends now: 0 if it stands for itself, or BLOCK_NOT_TAKEN. */
static inline __u64 block_choose(struct block_budget *budget, __u64 *usual_ns, __u64 ns, __u64 now)
{
    if (budget->period != (__u32)(now >> BLOCK_PERIOD_BITS))
        block_budget_start_period(budget, now >> BLOCK_PERIOD_BITS);
    __u64 usual = *usual_ns;
    *usual_ns = ns > usual ? ns : usual - usual / BLOCK_USUAL_DECAY;

    __u64 threshold = 1ULL << (BLOCK_LEAST_THRESHOLD_BITS + budget->doublings);
    if (ns < threshold && ns >> BLOCK_LEAST_THRESHOLD_BITS && ns / BLOCK_UNUSUAL_FACTOR >= usual &&
        budget->unusual < BLOCK_UNUSUAL_STACKS) {
        budget->unusual++;
        return 0;
    }
    /* The time's low bits are as good as dice. */
    if ((hash_word(hash_word(0, now), 0) & (threshold - 1)) >= ns)
        return BLOCK_NOT_TAKEN;
    if (++budget->taken == BLOCK_MANY_STACKS) {
        budget->doublings += budget->doublings < BLOCK_MOST_DOUBLINGS;
        budget->taken = BLOCK_FEW_STACKS;
    }
    return ns < threshold ? threshold : 0;
}
