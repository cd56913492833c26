/* Decides what profd does without, to stay within its budgets. It measures and changes nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* In the order in which they are taken. A set of them is a mask of bits. */
enum shed_step {
    SHED_FLIGHT_RECORDER,
    SHED_CACHES,
    SHED_INLINES,
    SHED_BLOCKED_STACKS,
    SHED_SCHEDULER,
    SHED_SAMPLES,
    SHED_MORE_SAMPLES,
    SHED_MOST_SAMPLES,
    SHED_STEPS
};

static inline bool shed_has(uint32_t steps, enum shed_step step)
{
    return steps >> step & 1;
}

enum resource {
    RESOURCE_MEMORY,
    RESOURCE_DESCRIPTORS,
    RESOURCE_CPU,
    RESOURCES
};

struct shed_load {
    uint64_t time_ns;
    uint64_t memory_bytes, memory_limit;
    uint64_t descriptors, descriptor_limit;
    uint64_t cpu_ns;       /* since the start */
    uint64_t start_cpu_ns; /* what loading the kernel programs took of that */
    uint64_t cpu_percent_limit;
    uint32_t pointless; /* steps that would shed what is off anyway */
};

enum pressure {
    PRESSURE_LOW,
    PRESSURE_STEADY,
    PRESSURE_HIGH
};

/* It starts as zeros. */
struct shed_policy {
    struct ladder {
        uint32_t taken;
        bool exhausted; /* it would take another step if there were one */
        enum pressure pressure;
        uint64_t since_ns;    /* of that pressure, or of the last step either way */
        uint64_t restored_ns; /* set while a step back is on trial, and is undone without delay */
        uint32_t relapses;
    } ladders[RESOURCES];
    uint64_t cpu_judged_ns, cpu_ns, cpu_debt_ns;
};

/* Returns the steps that hold from now on. */
uint32_t shed_policy_judge(struct shed_policy *policy, const struct shed_load *load);

/* One tick in this many is sampled. */
uint32_t shed_ticks_per_sample(uint32_t steps);
