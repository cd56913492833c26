/* Judges the daemon's health, and gathers what it costs. */
#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/json_fields.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon.h"
#include "version.h"

#define STALLED_NS (10 * NS_PER_S)

/* A virtual CPU that is held up now and then skips ticks, which is no fault of profd's. */
enum {
    TOLERATED_SKIPS_PERCENT = 5,
    TOLERATED_SKIPS = 50
};

G_GNUC_PRINTF(2, 3) static void add_line(json_object *lines, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *printable = text_printable(line);
    json_object_array_add(lines, json_object_new_string(printable));
}

static void judge_losses(json_object *reasons, const struct health *recent)
{
    const uint64_t *count = recent->count;
    uint64_t skipped = count[HEALTH_SAMPLES_LOST_SKIPPED];
    uint64_t samples = health_samples_lost(recent) - skipped;
    uint64_t events = health_sched_lost(recent) - count[HEALTH_SCHED_LOST_SKIPPED];
    if (samples)
        add_line(reasons, "%" PRIu64 " samples were lost in the last two minutes", samples);
    if (events)
        add_line(reasons, "%" PRIu64 " scheduler events were lost in the last two minutes", events);
    if (skipped > TOLERATED_SKIPS + count[HEALTH_SAMPLES_TOTAL] * TOLERATED_SKIPS_PERCENT / 100)
        add_line(reasons,
                 "the kernel skipped %" PRIu64 " samples in the last two minutes; lower hz",
                 skipped);
}

/* Doing without what only costs time to learn again is no fault. */
static void judge_shedding(json_object *reasons, json_object *notes,
                           const struct governor *governor)
{
    for (enum resource resource = 0; resource < RESOURCES; resource++) {
        const struct ladder *ladder = governor_ladder(governor, resource);
        g_autofree char *text = governor_describe(governor, resource);
        if (text)
            add_line(ladder->taken >> SHED_INLINES ? reasons : notes, "%s", text);
        if (ladder->exhausted)
            add_line(reasons, "it has nothing more to shed; raise the %s setting",
                     resource_key(resource));
    }
}

static json_object *find_reasons(const struct daemon *daemon,
                                 const struct resolver_status *resolver,
                                 const struct store_status *store, uint64_t memory_bytes)
{
    json_object *reasons = json_object_new_array();
    judge_losses(reasons, &resolver->recent);
    if (daemon->capture && capture_problem(daemon->capture))
        add_line(reasons, "%s", capture_problem(daemon->capture));
    if (store->problem)
        add_line(reasons, "%s", store->problem);
    g_autofree char *metrics_problem = metrics_file_problem(daemon->metrics);
    if (metrics_problem)
        add_line(reasons, "%s", metrics_problem);
    uint64_t behind_ns = clock_ns(CLOCK_MONOTONIC) - resolver->written_until_ns;
    if (behind_ns > STALLED_NS) {
        g_autofree char *behind = format_duration(behind_ns);
        add_line(reasons, "nothing has been recorded for %s; is a filesystem stuck?", behind);
    }
    if (memory_bytes > daemon->config->memory_bytes) {
        g_autofree char *used = format_size(memory_bytes);
        add_line(reasons, "it holds %s, more than the memory setting allows", used);
    }
    return reasons;
}

static char *describe_scope(const struct daemon *daemon)
{
    GString *scope = g_string_new(daemon->programs->sees_whole_host ? "the whole host"
                                                                    : "only its PID namespace");
    const GPtrArray *included = daemon->config->include_cgroups;
    const GPtrArray *excluded = daemon->config->exclude_cgroups;
    for (unsigned i = 0; i < included->len; i++)
        g_string_append_printf(scope, ", %s%s", i ? "" : "only in ", (char *)included->pdata[i]);
    for (unsigned i = 0; i < excluded->len; i++)
        g_string_append_printf(scope, ", %s%s", i ? "" : "not in ", (char *)excluded->pdata[i]);
    return g_string_free(scope, false);
}

static void add_parts(json_object *status, const struct resolver_status *resolver,
                      const struct store_status *store)
{
    health_to_json(&resolver->total, status);
    json_object *stack_map = json_object_object_get(status, "stack_map");
    json_set_uint(stack_map, "capacity", resolver->stack_map.capacity);
    json_set_uint(stack_map, "used", resolver->stack_map.used);

    json_object *history = json_object_new_object();
    json_set_uint(history, "windows", store->windows);
    json_set_uint(history, "bytes", store->bytes);
    json_set_uint(history, "retain_bytes", store->retain_bytes);
    json_set_int(history, "oldest_ns", store->oldest_ns);
    json_set(status, "history", history);
}

static json_object *seconds(uint64_t ns)
{
    g_autofree char *text = g_strdup_printf("%.6f", (double)ns / NS_PER_S);
    return json_object_new_double_s((double)ns / NS_PER_S, text);
}

static void add_flight(json_object *status, const struct daemon *daemon,
                       const struct resolver_status *resolver, const struct incident_counts *counts)
{
    struct flight_usage usage = flight_usage(daemon->flight);
    json_object *flight = json_object_new_object();
    json_set_uint(flight, "bytes", usage.bytes);
    json_set(flight, "seconds", seconds(usage.reach_ns));
    json_set(status, "flight_recorder", flight);

    json_object *incidents = json_object_new_object();
    json_set_uint(incidents, "saved", counts->saved);
    json_set_uint(incidents, "failed", counts->failed);
    json_set_uint(incidents, "waits_skipped", resolver->waits_skipped);
    json_set_uint(incidents, "kept", counts->kept);
    json_set_uint(incidents, "bytes", counts->bytes);
    json_set(status, "incidents", incidents);
}

json_object *daemon_status(const struct daemon *daemon)
{
    struct resolver_status resolver = resolver_status(daemon->resolver);
    struct store_status store = store_status(daemon->store);
    struct process_usage cost = governor_measure(daemon->governor);
    json_object *reasons = find_reasons(daemon, &resolver, &store, cost.resident_bytes);
    json_object *notes = json_object_new_array();
    judge_shedding(reasons, notes, daemon->governor);
    for (unsigned i = 0; i < resolver.notes->len; i++)
        add_line(notes, "%s", (char *)resolver.notes->pdata[i]);
    for (unsigned i = 0; i < daemon->programs->limitations->len; i++)
        add_line(notes, "%s", (char *)daemon->programs->limitations->pdata[i]);
    g_autofree char *scope = describe_scope(daemon);

    json_object *status = json_object_new_object();
    json_set_bool(status, "healthy", json_length(reasons) == 0);
    json_set(status, "reasons", reasons);
    json_set(status, "notes", notes);
    json_set_text(status, "version", PROFD_VERSION);
    json_set_int(status, "pid", getpid());
    json_set(status, "uptime_seconds", seconds(clock_ns(CLOCK_MONOTONIC) - daemon->started_ns));
    json_set_uint(status, "hz", daemon->config->hz);
    json_set_uint(status, "extra_hz", extra_clock_rate(daemon->extra_clock));
    json_set_uint(status, "cpus", daemon->capture ? capture_cpus(daemon->capture) : 0);
    json_set_text(status, "scope", scope);
    json_set_text(status, "dir", daemon->config->dir);
    json_set_uint(status, "memory_bytes", cost.resident_bytes);
    json_set_uint(status, "memory_budget_bytes", daemon->config->memory_bytes);
    json_set(status, "cpu_seconds", seconds(cost.cpu_ns));
    json_set_uint(status, "cpu_budget_percent", daemon->config->cpu_percent);
    json_set_uint(status, "descriptors", descriptors_count());
    json_set_uint(status, "descriptor_budget", descriptors_limit());
    json_set_uint(status, "steps_shed", __builtin_popcount(governor_steps(daemon->governor)));
    add_parts(status, &resolver, &store);
    add_flight(status, daemon, &resolver, &store.incidents);
    g_ptr_array_unref(resolver.notes);
    g_free(store.problem);
    return status;
}
