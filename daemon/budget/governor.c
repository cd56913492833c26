#include "budget/governor.h"

#include <stdio.h>

#include "base/amounts.h"
#include "base/descriptors.h"

#define LEAST_PAUSE_NS (250 * NS_PER_MS)
/* Growing takes CPU time, so a profd that has spent next to none need not be measured. */
#define LEAST_SPENT_NS (10 * NS_PER_MS)
#define MOST_PAUSE_NS (15 * NS_PER_S)
/* Until just after the refused file's next try. */
#define REFUSAL_LASTS_NS (11 * NS_PER_S)

static const struct {
    enum health_counter seconds;
    const char *text;
} steps[SHED_STEPS] = {
    [SHED_FLIGHT_RECORDER] = {HEALTH_SHED_FLIGHT_RECORDER, "most of the flight recorder"},
    [SHED_CACHES] = {HEALTH_SHED_CACHES, "caches"},
    [SHED_INLINES] = {HEALTH_SHED_INLINES, "inlined frames and lines"},
    [SHED_BLOCKED_STACKS] = {HEALTH_SHED_BLOCKED_STACKS, "blocked stacks"},
    [SHED_SCHEDULER] = {HEALTH_SHED_SCHEDULER, "scheduler tracing"},
    [SHED_SAMPLES] = {HEALTH_SHED_SAMPLES, "CPU samples"},
};

struct governor {
    const struct config *config;
    const struct programs *programs;
    struct resolver *resolver;
    uint64_t fixed_kernel_bytes, start_cpu_ns;
    struct shed_policy policy;
    uint32_t steps;
    uint64_t reviewed_ns, measured_ns, measured_cpu_ns;
    uint64_t lasting_bytes;
    uint64_t refusals, refusing_until_ns;
    int64_t counted_ahead_ns[SHED_STEPS];
};

struct governor *governor_new(const struct config *config, const struct programs *programs,
                              struct resolver *resolver)
{
    struct governor *governor = g_new(struct governor, 1);
    *governor = (struct governor){.config = config,
                                  .programs = programs,
                                  .resolver = resolver,
                                  .fixed_kernel_bytes = programs_unmapped_bytes(programs),
                                  .start_cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID)};
    return governor;
}

void governor_free(struct governor *governor)
{
    g_free(governor);
}

const char *resource_key(enum resource resource)
{
    static const char *const keys[RESOURCES] = {"memory", "descriptors", "cpu"};
    return keys[resource];
}

struct process_usage governor_measure(const struct governor *governor)
{
    struct resolver_holdings holdings = resolver_holdings(governor->resolver);
    struct process_usage usage = procfs_read_usage(getpid());
    pid_t child_pid = elf_reader_child(holdings.elf_reader);
    if (child_pid) {
        struct process_usage child = procfs_read_usage(child_pid);
        usage.resident_bytes +=
            excess_of(child.resident_bytes, elf_reader_shared_bytes(holdings.elf_reader));
        usage.cpu_ns += child.cpu_ns;
    }
    usage.resident_bytes += governor->fixed_kernel_bytes + holdings.stack_map_bytes +
                            programs_thread_bytes(governor->programs);
    return usage;
}

uint64_t governor_spare_bytes(const struct governor *governor)
{
    uint64_t backlog_bytes = governor->programs->budget.backlog_bytes;
    uint64_t left_bytes = excess_of(governor->config->memory_bytes, governor->lasting_bytes);
    return CLAMP(left_bytes, backlog_bytes / 4, backlog_bytes / 4 * 3);
}

uint64_t governor_due_ns(const struct governor *governor)
{
    const struct ladder *memory = governor_ladder(governor, RESOURCE_MEMORY);
    bool is_short = memory->pressure == PRESSURE_HIGH && !memory->exhausted;
    return is_short ? governor->reviewed_ns + LEAST_PAUSE_NS : UINT64_MAX;
}

uint32_t governor_steps(const struct governor *governor)
{
    return governor->steps;
}

const struct ladder *governor_ladder(const struct governor *governor, enum resource resource)
{
    return &governor->policy.ladders[resource];
}

char *governor_describe(const struct governor *governor, enum resource resource)
{
    uint32_t taken = governor_ladder(governor, resource)->taken;
    if (!taken)
        return NULL;
    GString *text = g_string_new(NULL);
    g_string_printf(text, "to stay within the %s setting, it sheds", resource_key(resource));
    const char *separator = " ";
    for (enum shed_step step = 0; step <= SHED_SAMPLES; step++) {
        if (!shed_has(taken, step))
            continue;
        g_string_append_printf(text, "%s%s", separator, steps[step].text);
        separator = "; ";
    }
    if (shed_has(taken, SHED_SAMPLES))
        g_string_append_printf(text, " but one in %u", shed_ticks_per_sample(taken));
    return g_string_free(text, false);
}

/* A second counts when it begins, so the briefest step shows. */
static void count_seconds(struct governor *governor, uint64_t elapsed_ns, struct health *health)
{
    for (enum shed_step step = 0; step <= SHED_SAMPLES; step++) {
        if (!shed_has(governor->steps, step))
            continue;
        int64_t *ahead_ns = &governor->counted_ahead_ns[step];
        for (*ahead_ns -= (int64_t)elapsed_ns; *ahead_ns < 0; *ahead_ns += NS_PER_S)
            health->count[steps[step].seconds]++;
    }
}

static bool needs_measuring(const struct governor *governor, uint64_t now_ns, uint64_t cpu_ns)
{
    for (enum resource resource = 0; resource < RESOURCES; resource++)
        if (governor_ladder(governor, resource)->pressure == PRESSURE_HIGH)
            return true;
    return governor->steps || cpu_ns - governor->measured_cpu_ns >= LEAST_SPENT_NS ||
           now_ns - governor->measured_ns >= MOST_PAUSE_NS;
}

static uint64_t descriptors_wanted(struct governor *governor, uint64_t now_ns)
{
    uint64_t refusals = descriptors_refused();
    if (refusals != governor->refusals)
        governor->refusing_until_ns = now_ns + REFUSAL_LASTS_NS;
    governor->refusals = refusals;
    return now_ns < governor->refusing_until_ns ? descriptors_limit() : descriptors_estimate();
}

static void judge(struct governor *governor, uint64_t now_ns)
{
    const struct config *config = governor->config;
    /* Copies are soon gone, and get only the room that is left, so nothing is shed for them. */
    uint64_t passing_bytes = resolver_holdings(governor->resolver).waiting_record_bytes;
    struct process_usage usage = governor_measure(governor);
    governor->lasting_bytes = excess_of(usage.resident_bytes, passing_bytes);
    struct shed_load load = {
        .time_ns = now_ns,
        .memory_bytes = governor->lasting_bytes,
        .memory_limit = config->memory_bytes,
        .descriptors = descriptors_wanted(governor, now_ns),
        .descriptor_limit = descriptors_for_keeping(),
        .cpu_ns = usage.cpu_ns,
        .start_cpu_ns = governor->start_cpu_ns,
        .cpu_percent_limit = config->cpu_percent,
    };
    if (!config->sched)
        load.pointless |= 1U << SHED_FLIGHT_RECORDER | 1U << SHED_SCHEDULER;
    if (!governor->programs->takes_blocked_stacks)
        load.pointless |= 1U << SHED_BLOCKED_STACKS;

    struct shed_policy before = governor->policy;
    governor->steps = shed_policy_judge(&governor->policy, &load);
    for (enum resource resource = 0; resource < RESOURCES; resource++) {
        if (governor_ladder(governor, resource)->taken == before.ladders[resource].taken)
            continue;
        g_autofree char *text = governor_describe(governor, resource);
        if (text)
            (void)fprintf(stderr, "profd: %s\n", text);
        else
            (void)fprintf(stderr, "profd: it sheds nothing any more for the %s setting\n",
                          resource_key(resource));
    }
}

uint32_t governor_review(struct governor *governor, struct health *health)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (now_ns - governor->reviewed_ns < LEAST_PAUSE_NS)
        return governor->steps;
    count_seconds(governor, now_ns - governor->reviewed_ns, health);
    governor->reviewed_ns = now_ns;

    uint64_t cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (needs_measuring(governor, now_ns, cpu_ns)) {
        governor->measured_ns = now_ns;
        governor->measured_cpu_ns = cpu_ns;
        judge(governor, now_ns);
    }
    return governor->steps;
}
