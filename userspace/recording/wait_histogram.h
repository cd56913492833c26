/* The buckets of run-queue waits: eight to each doubling. They are part of the recording format. */
#pragma once

#include <stdint.h>

enum {
    WAIT_BUCKETS = 256,
    WAIT_UNIT_SHIFT = 5, /* the first sixteen buckets are 32 ns wide */
    WAIT_STEP_BITS = 3,
};

static inline unsigned wait_bucket(uint64_t ns)
{
    uint64_t units = ns >> WAIT_UNIT_SHIFT;
    unsigned doublings = 63 - WAIT_STEP_BITS - __builtin_clzll(units | 1U << WAIT_STEP_BITS);
    unsigned bucket = (doublings << WAIT_STEP_BITS) + (unsigned)(units >> doublings);
    return bucket < WAIT_BUCKETS ? bucket : WAIT_BUCKETS - 1;
}

/* The shortest wait in a bucket. */
static inline uint64_t wait_bucket_floor(unsigned bucket)
{
    unsigned doublings = bucket >> WAIT_STEP_BITS ? (bucket >> WAIT_STEP_BITS) - 1 : 0;
    return (uint64_t)(bucket - (doublings << WAIT_STEP_BITS)) << (doublings + WAIT_UNIT_SHIFT);
}
