#include "budget/shedding.h"

#include <glib.h>

#include "base/amounts.h"
#include "base/clock.h"

/* How long a pressure must last before a step, and so how long each step has to take effect. */
#define NEAR_LIMIT_NS NS_PER_S
#define PAST_LIMIT_NS (500 * NS_PER_MS)
#define FILES_CLOSE_NS (4 * NS_PER_S)
#define CALM_NS (5 * NS_PER_S)

#define RELAPSE_NS (30 * NS_PER_S)
#define CPU_PERIOD_NS (2 * NS_PER_S)
/* A burst may spend this much of the CPU budget ahead of time. */
#define CPU_CREDIT_NS (60 * NS_PER_S)
/* A burst is an amount of work. On a slow or emulated CPU, the start shows how much longer it is.
 */
#define SLOW_START_NS (400 * NS_PER_MS)

enum {
    MOST_RELAPSES = 4, /* each doubles the calm that a step back needs */
    THINNING = 4,
};

#define STEP(name) (1U << SHED_##name)

/* What CPU samples hold has fixed limits, so only the CPU budget thins them. */
static const uint32_t relieving[RESOURCES] = {
    [RESOURCE_MEMORY] = STEP(FLIGHT_RECORDER) | STEP(CACHES) | STEP(INLINES) |
                        STEP(BLOCKED_STACKS) | STEP(SCHEDULER),
    [RESOURCE_DESCRIPTORS] = STEP(CACHES) | STEP(BLOCKED_STACKS),
    [RESOURCE_CPU] = STEP(INLINES) | STEP(BLOCKED_STACKS) | STEP(SCHEDULER) | STEP(SAMPLES) |
                     STEP(MORE_SAMPLES) | STEP(MOST_SAMPLES),
};

static void step_on(struct ladder *ladder, uint32_t steps, uint64_t now_ns)
{
    uint32_t left = steps & ~ladder->taken;
    ladder->exhausted = !left;
    ladder->taken |= left & -left;
    if (ladder->restored_ns)
        ladder->relapses = MIN(ladder->relapses + 1, MOST_RELAPSES);
    ladder->restored_ns = 0;
    ladder->since_ns = now_ns;
}

static void step_back(struct ladder *ladder, uint64_t now_ns)
{
    if (ladder->restored_ns)
        ladder->relapses = 0;
    ladder->taken ^= 1U << (g_bit_storage(ladder->taken) - 1);
    ladder->restored_ns = ladder->since_ns = now_ns;
}

/* From inlines on, what a step gives back is more than the margin below the limit. */
static uint64_t calm_needed(const struct ladder *ladder, enum resource resource,
                            const struct shed_load *load)
{
    bool may_not_fit = resource == RESOURCE_MEMORY && ladder->taken >> SHED_INLINES &&
                       load->memory_bytes > load->memory_limit / 4 * 3;
    return (uint64_t)CALM_NS << (may_not_fit ? MOST_RELAPSES : ladder->relapses);
}

static void climb(struct shed_policy *policy, enum resource resource, enum pressure pressure,
                  uint64_t patience_ns, const struct shed_load *load)
{
    struct ladder *ladder = &policy->ladders[resource];
    uint64_t now_ns = load->time_ns;
    if (pressure != ladder->pressure)
        ladder->since_ns = now_ns;
    ladder->pressure = pressure;
    ladder->exhausted &= pressure == PRESSURE_HIGH;
    if (ladder->restored_ns && now_ns - ladder->restored_ns >= RELAPSE_NS)
        ladder->restored_ns = ladder->relapses = 0;

    uint64_t lasted_ns = now_ns - ladder->since_ns;
    if (pressure == PRESSURE_HIGH && (lasted_ns >= patience_ns || ladder->restored_ns))
        step_on(ladder, relieving[resource] & ~load->pointless, now_ns);
    else if (pressure == PRESSURE_LOW && ladder->taken &&
             lasted_ns >= calm_needed(ladder, resource, load))
        step_back(ladder, now_ns);
}

static enum pressure pressure_of(uint64_t held, uint64_t limit)
{
    if (held > limit - limit / 16)
        return PRESSURE_HIGH;
    return held > limit - limit / 8 ? PRESSURE_STEADY : PRESSURE_LOW;
}

/* A load that lasts is shed and restored by turns, so that it averages no more than the budget. */
static void judge_cpu(struct shed_policy *policy, const struct shed_load *load)
{
    uint64_t elapsed_ns = load->time_ns - (policy->cpu_judged_ns ?: load->time_ns);
    if (policy->cpu_judged_ns && elapsed_ns < CPU_PERIOD_NS)
        return;
    uint64_t spent_ns = excess_of(load->cpu_ns, policy->cpu_ns);
    uint64_t allowed_ns = elapsed_ns / 100 * load->cpu_percent_limit;
    uint64_t credit_ns = CPU_CREDIT_NS / SLOW_START_NS * MAX(load->start_cpu_ns, SLOW_START_NS) /
                         100 * load->cpu_percent_limit;
    policy->cpu_judged_ns = load->time_ns;
    policy->cpu_ns += spent_ns;
    /* What no step could save is forgiven, or detail would stay away long after the load. */
    policy->cpu_debt_ns =
        MIN(excess_of(policy->cpu_debt_ns + spent_ns, allowed_ns), credit_ns + credit_ns / 4);

    enum pressure pressure = PRESSURE_STEADY;
    if (policy->cpu_debt_ns > credit_ns && spent_ns > allowed_ns)
        pressure = PRESSURE_HIGH;
    else if (policy->cpu_debt_ns < credit_ns - credit_ns / 4)
        pressure = PRESSURE_LOW;
    climb(policy, RESOURCE_CPU, pressure, 0, load);
}

static uint64_t patience_with_memory(const struct ladder *ladder, const struct shed_load *load)
{
    if (load->memory_bytes <= load->memory_limit)
        return NEAR_LIMIT_NS;
    return shed_has(ladder->taken, SHED_CACHES) ? PAST_LIMIT_NS : 0;
}

uint32_t shed_policy_judge(struct shed_policy *policy, const struct shed_load *load)
{
    climb(policy, RESOURCE_MEMORY, pressure_of(load->memory_bytes, load->memory_limit),
          patience_with_memory(&policy->ladders[RESOURCE_MEMORY], load), load);
    climb(policy, RESOURCE_DESCRIPTORS, pressure_of(load->descriptors, load->descriptor_limit),
          FILES_CLOSE_NS, load);
    judge_cpu(policy, load);
    uint32_t steps = 0;
    for (enum resource resource = 0; resource < RESOURCES; resource++)
        steps |= policy->ladders[resource].taken;
    return steps;
}

uint32_t shed_ticks_per_sample(uint32_t steps)
{
    uint32_t ticks = 1;
    for (enum shed_step step = SHED_SAMPLES; step < SHED_STEPS && shed_has(steps, step); step++)
        ticks *= THINNING;
    return ticks;
}
