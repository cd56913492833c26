#include "metrics/status_metrics.h"

#include <string.h>

#include "base/clock.h"
#include "metrics/exposition.h"

static const struct {
    const char *name, *path, *help;
} figures[] = {
    {"profd_healthy", "healthy", "1 if profctl status finds nothing wrong."},
    {"profd_uptime_seconds", "uptime_seconds", "Time since profd started."},
    {"profd_cpu_seconds_total", "cpu_seconds", "CPU time of profd and its ELF reader."},
    {"profd_memory_bytes", "memory_bytes", "Memory that profd holds, BPF maps included."},
    {"profd_memory_budget_bytes", "memory_budget_bytes", "The memory setting."},
    {"profd_descriptors", "descriptors", "Files that profd has open."},
    {"profd_descriptors_budget", "descriptor_budget", "Files that profd may have open."},
    {"profd_steps_shed", "steps_shed", "Steps of detail that profd does without, for its budgets."},
    {"profd_sampling_hertz", "hz", "Samples per second per CPU."},
    {"profd_sampled_cpus", "cpus", "CPUs that are sampled."},
    {"profd_stack_map_capacity", "stack_map.capacity", "Stacks that the kernel's map can hold."},
    {"profd_stack_map_used", "stack_map.used", "Stacks in the kernel's map."},
    {"profd_history_windows", "history.windows", "Windows on disk."},
    {"profd_history_bytes", "history.bytes", "Disk that the rotated files take."},
    {"profd_history_limit_bytes", "history.retain_bytes", "Disk that the rotated files may take."},
};

static json_object *member_at(json_object *object, const char *path)
{
    g_auto(GStrv) keys = g_strsplit(path, ".", 0);
    for (char **key = keys; *key; key++)
        object = json_object_object_get(object, *key);
    return object;
}

static void put_figures(json_object *status, GString *text)
{
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
        const char *name = figures[i].name;
        json_object *value = member_at(status, figures[i].path);
        exposition_family(text, name, g_str_has_suffix(name, "_total") ? "counter" : "gauge",
                          figures[i].help);
        if (json_object_is_type(value, json_type_double))
            exposition_seconds(text, name, NULL,
                               (uint64_t)(json_object_get_double(value) * NS_PER_S));
        else
            exposition_count(text, name, NULL, json_object_get_uint64(value));
    }
}

/* samples.lost_by_cause.ring_full is profd_samples_lost_total{cause="ring_full"}. */
static void put_health(json_object *status, struct health *highest, GString *text)
{
    g_autofree char *family = NULL;
    for (enum health_counter counter = 0; counter < HEALTH_COUNTER_COUNT; counter++) {
        const char *path = health_name(counter);
        g_auto(GStrv) halves = g_strsplit(path, "_by_cause.", 2);
        const char *suffix = g_str_has_suffix(path, ".total") ? "" : "_total";
        g_autofree char *name =
            g_strdelimit(g_strconcat("profd_", halves[0], suffix, NULL), ".", '_');
        if (g_strcmp0(name, family) != 0) {
            g_autofree char *help = g_strconcat("The health counter ", halves[0], ".", NULL);
            exposition_family(text, name, "counter", help);
            g_free(family);
            family = g_steal_pointer(&name);
        }
        g_autofree char *labels = halves[1] ? g_strconcat("cause=\"", halves[1], "\"", NULL) : NULL;
        uint64_t *count = &highest->count[counter];
        *count = MAX(*count, json_object_get_uint64(member_at(status, path)));
        exposition_count(text, family, labels, *count);
    }
}

void status_metrics_write(json_object *status, struct health *highest, GString *text)
{
    g_autofree char *version = g_strdup_printf("version=\"%s\"", json_get_text(status, "version"));
    exposition_family(text, "profd_build_info", "gauge", "The version of profd.");
    exposition_count(text, "profd_build_info", version, 1);
    exposition_family(text, "profd_metrics_timestamp_seconds", "gauge", "When this was written.");
    exposition_seconds(text, "profd_metrics_timestamp_seconds", NULL, clock_ns(CLOCK_REALTIME));
    put_figures(status, text);
    put_health(status, highest, text);
}
