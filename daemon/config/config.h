/* profd's settings: the defaults, then the configuration files, then the flags. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The kernel matches a cgroup's path, with a slash after it, in a key of 256 bytes. */
enum {
    CONFIG_CGROUP_PATH_MAX = 254,
    CONFIG_CGROUPS_MAX = 256
};

struct config {
    char *dir;
    char *socket;
    char *metrics_file; /* or "auto", or "off" */
    uint64_t hz;
    uint64_t window_ns;
    uint64_t retain_bytes; /* 0: by the size of the filesystem */
    uint64_t retain_ns;
    bool compress, jvm_attach;
    uint64_t memory_bytes, descriptors;
    uint64_t cpu_percent; /* of one CPU */
    uint64_t stack_map_entries;
    /* Paths with a leading slash and no trailing one (the root is "/"); never NULL. */
    GPtrArray *include_cgroups, *exclude_cgroups;
    bool sched, offcpu, probes;
    uint64_t trigger_wait_ns; /* 0: off */
};

enum config_action {
    CONFIG_RUN,
    CONFIG_CHECK_CONFIG,
    CONFIG_CHECK_HOST,
    CONFIG_HELP,
    CONFIG_VERSION,
};

/* Leaves argv as it is, so that a reload can pass it again. */
struct config *config_load(char *const *argv, enum config_action *action, GError **error);
void config_free(struct config *config);
typedef struct config config_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(config_t, config_free)

char *config_help(void);
/* Every key with its value, as a configuration file would have it. */
char *config_describe(const struct config *config);

/*
 * Takes from fresh the keys that can change while profd runs: hz, window, retain-size, retain-age,
 * compress, jvm-attach, cpu, stack-map-entries and trigger-wait. Returns the names of the others
 * that differ, or NULL.
 */
char *config_reload(struct config *running, const struct config *fresh);
