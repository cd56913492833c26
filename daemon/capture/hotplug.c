#include "capture/hotplug.h"

#include "capture/sideband.h"

#define RETRY_NS NS_PER_S

struct followed_cpu {
    uint64_t hotplugs;
    uint64_t failed_ns; /* 0 if it has its events, or is offline */
};

struct hotplug {
    struct programs *programs;
    struct cpu_events *events;
    struct extra_clock *extra_clock;
    uint64_t hotplugs, looked_ns, renewed_ns;
    struct followed_cpu *cpus;
    GError *problem;
};

struct hotplug *hotplug_new(struct programs *programs, struct cpu_events *events,
                            struct extra_clock *extra_clock)
{
    struct hotplug *hotplug = g_new(struct hotplug, 1);
    *hotplug = (struct hotplug){.programs = programs,
                                .events = events,
                                .extra_clock = extra_clock,
                                .looked_ns = clock_ns(CLOCK_MONOTONIC),
                                .cpus = g_new0(struct followed_cpu, programs->possible_cpus)};
    return hotplug;
}

void hotplug_free(struct hotplug *hotplug)
{
    if (!hotplug)
        return;
    g_clear_error(&hotplug->problem);
    g_free(hotplug->cpus);
    g_free(hotplug);
}

static bool renew_events(struct hotplug *hotplug, uint32_t cpu)
{
    GError **error = hotplug->problem ? NULL : &hotplug->problem;
    return cpu_events_renew(hotplug->events, cpu, error) &&
           programs_renew_nudge(hotplug->programs, cpu, error) &&
           extra_clock_renew(hotplug->extra_clock, cpu, error);
}

static void follow_cpu(struct hotplug *hotplug, uint32_t number, struct batch *batch)
{
    const struct sampler_counts *counts = &hotplug->programs->sampler_counts[number];
    struct followed_cpu *cpu = &hotplug->cpus[number];
    uint64_t changes = __atomic_load_n(&counts->hotplugs, __ATOMIC_ACQUIRE) - cpu->hotplugs;
    if (!changes && !cpu->failed_ns)
        return;
    cpu->hotplugs += changes;
    uint64_t changed_ns = MAX(read_once(counts->hotplug_ns), cpu->failed_ns);
    /* Only the time of the last change is kept. */
    uint64_t unseen_ns = cpu->failed_ns ?: changes > 1 ? hotplug->looked_ns : changed_ns;

    bool renewed = renew_events(hotplug, number);
    bool is_online = !renewed || cpu_events_has(hotplug->events, number);
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (is_online || changes > 1 || cpu->failed_ns)
        sideband_note_loss(batch, unseen_ns);
    if (is_online)
        batch->health.count[HEALTH_SAMPLES_LOST_SKIPPED] +=
            (now_ns - changed_ns) / cpu_events_period_ns(hotplug->events);
    cpu->failed_ns = renewed ? 0 : now_ns;
}

bool hotplug_follow(struct hotplug *hotplug, struct batch *batch)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    uint64_t hotplugs = programs_hotplugs(hotplug->programs);
    bool changed = hotplugs != hotplug->hotplugs;
    if (changed || (hotplug->problem && now_ns - hotplug->renewed_ns >= RETRY_NS)) {
        hotplug->hotplugs = hotplugs;
        hotplug->renewed_ns = now_ns;
        g_clear_error(&hotplug->problem);
        /* A ring goes with its event. */
        sideband_drain(hotplug->events, batch);
        for (uint32_t cpu = 0; cpu < hotplug->programs->possible_cpus; cpu++)
            follow_cpu(hotplug, cpu, batch);
    }
    hotplug->looked_ns = now_ns;
    return changed;
}

const char *hotplug_problem(const struct hotplug *hotplug)
{
    return hotplug->problem ? hotplug->problem->message : NULL;
}
