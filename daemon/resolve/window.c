#include "resolve/window.h"

#include <glob.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "base/array.h"
#include "base/host.h"

static uint32_t read_number(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autofree char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? (uint32_t)MAX(strtol(text, NULL, 10), 0)
                                                        : 0;
}

static uint32_t number_after(const char *path, const char *word)
{
    return (uint32_t)strtoul(g_strrstr(path, word) + strlen(word), NULL, 10);
}

static uint32_t read_node(const char *topology)
{
    g_autofree char *pattern = g_strconcat(topology, "/../node[0-9]*", NULL);
    glob_t found = {0};
    uint32_t node = glob(pattern, 0, NULL, &found) ? 0 : number_after(found.gl_pathv[0], "node");
    globfree(&found);
    return node;
}

/* Only online CPUs have a topology. */
static GArray *read_cpus(void)
{
    GArray *cpus = array_of(struct rec_cpu);
    glob_t found = {0};
    glob("/sys/devices/system/cpu/cpu[0-9]*/topology", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *topology = found.gl_pathv[i];
        struct rec_cpu cpu = {number_after(topology, "cpu"), read_number(topology, "core_id"),
                              read_number(topology, "physical_package_id"), read_node(topology)};
        g_array_append_val(cpus, cpu);
    }
    globfree(&found);
    return cpus;
}

void window_begin(struct window *window, const struct window_settings *settings)
{
    struct utsname host;
    uname(&host);
    g_autofree char *boot_id = host_boot_id();
    g_autoptr(GArray) cpus = read_cpus();
    struct rec_header header = {
        .host = host.nodename,
        .boot_id = boot_id,
        .kernel = host.release,
        .architecture = host.machine,
        .start_ns = window->start_ns,
        .realtime_offset_ns = settings->realtime_offset_ns,
        .boottime_offset_ns = settings->boottime_offset_ns,
        .hz = settings->hz,
        .sched = settings->sched,
        .offcpu = settings->offcpu,
        .cpus = (void *)cpus->data,
        .cpu_count = cpus->len,
    };
    window->writer = store_begin_window(window->store, &header);
}

static void count_as_unwritten(struct health *health)
{
    static const enum health_counter of_kept_samples[] = {
        HEALTH_SAMPLES_TOTAL,      HEALTH_SAMPLES_MISSED,       HEALTH_SAMPLES_IN_KERNEL,
        HEALTH_SAMPLES_IN_DAEMON,  HEALTH_SAMPLES_UNNAMED,      HEALTH_TRUNCATED_TOO_DEEP,
        HEALTH_TRUNCATED_NO_RULES, HEALTH_TRUNCATED_UNREADABLE, HEALTH_TRUNCATED_UNMAPPED,
        HEALTH_TRUNCATED_NO_ROOM,
    };
    health->count[HEALTH_SAMPLES_LOST_UNWRITTEN] += health->count[HEALTH_SAMPLES_TOTAL];
    for (size_t i = 0; i < G_N_ELEMENTS(of_kept_samples); i++)
        health->count[of_kept_samples[i]] = 0;
    health->count[HEALTH_BLOCKS_LOST] += health->count[HEALTH_BLOCKS_TOTAL];
    health->count[HEALTH_BLOCKS_TOTAL] = health->count[HEALTH_BLOCKS_TRUNCATED] = 0;
    health->count[HEALTH_SCHED_LOST_UNWRITTEN] += health->count[HEALTH_SCHED_EVENTS];
    health->count[HEALTH_SCHED_EVENTS] = 0;
}

bool window_make_room(struct window *window, uint64_t bytes)
{
    struct health dropped = {0};
    bool should_end = store_make_room(window->store, bytes, &dropped);
    struct health after = dropped;
    count_as_unwritten(&after);
    for (int i = 0; i < HEALTH_COUNTER_COUNT; i++) {
        uint64_t unchanged = MIN(dropped.count[i], after.count[i]);
        window->recorded.count[i] += unchanged;
        window->unflushed.count[i] += after.count[i] - unchanged;
        window->withdrawn.count[i] += dropped.count[i] - unchanged;
    }
    return should_end;
}

struct health window_flush(struct window *window, uint64_t until_ns)
{
    struct health counted = window->unflushed;
    health_add(&window->recorded, &counted);
    window->unflushed = (struct health){0};
    store_flush(window->store, until_ns, &window->recorded);
    return counted;
}

void window_end(struct window *window, uint64_t end_ns)
{
    store_end_window(window->store);
    window->writer = NULL;
    window->start_ns = end_ns;
    window->recorded = (struct health){0};
}
