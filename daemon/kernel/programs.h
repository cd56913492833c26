/* profd's BPF programs and maps, loaded into the kernel. */
#pragma once

#include <glib.h>

#include "config/budget.h"
#include "config/config.h"
#include "kernel/nudges.h"
#include "python_stack.h"
#include "sched_events.h"

struct programs {
    struct profd_bpf *skeleton;
    uint32_t possible_cpus;
    struct budget budget;
    bool sees_whole_host; /* as far as PID namespaces go */
    uint64_t hash_seed;
    bool takes_blocked_stacks;
    struct nudges *nudges; /* NULL unless it was asked to */
    bool reads_kernel;
    GPtrArray *limitations; /* strings: what it does without on this host, and why */

    /* Maps that the daemon shares with the kernel as memory. */
    const struct sampler_counts *sampler_counts;
    struct sched_ring *sched_rings;
    const __u64 *sched_words;
    struct unwind_line *unwind_lines;
    struct unwind_rule *unwind_rules;
    struct python_sent *python_sent;
    GArray *mappings; /* struct iovec */

    int sampler_fd, extra_sampler_fd, sleeper_fd;
    int probe_fds[2]; /* for functions, and for tracepoints; negative unless asked for */
    int sample_ring_fd, stack_map_fd, code_tables_fd, cgroups_seen_fd;
};

/* Loads them; nothing runs yet. */
struct programs *programs_load(const struct config *config, GError **error);
void programs_free(struct programs *programs);
typedef struct programs programs_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(programs_t, programs_free)

/* Starts the tracing programs. The sampler is attached to each CPU's clock event. */
bool programs_attach(struct programs *programs, GError **error);
void programs_set_period(struct programs *programs, uint32_t period_ns);
/* Only CPU samples then get their stacks copied. */
void programs_set_behind(struct programs *programs, bool behind);
void programs_shed(struct programs *programs, bool blocked_stacks, uint32_t ticks_per_sample);
void programs_set_extra_period(struct programs *programs, uint32_t period_ns);

/* How often a CPU has come or gone. sampler_counts says which. */
uint64_t programs_hotplugs(const struct programs *programs);
bool programs_renew_nudge(struct programs *programs, uint32_t cpu, GError **error);

/* Whether a thread was renamed or moved to another cgroup since the last census. */
bool programs_census_is_due(const struct programs *programs);
/* Every thread in scope (struct census_entry); NULL if the kernel fails to list them. */
GArray *programs_take_census(const struct programs *programs);
/* The kernel's address for the inode behind fd, or 0. */
uint64_t programs_find_inode(const struct programs *programs, int fd);

/* Scheduler events that the kernel held back because their program was already running. */
uint64_t programs_skipped_events(const struct programs *programs);
/* What to add to the daemon's resident size for the maps and rings that never grow. */
int64_t programs_unmapped_bytes(const struct programs *programs);
/* What the kernel keeps for profd with the threads. */
uint64_t programs_thread_bytes(const struct programs *programs);
uint64_t bpf_map_bytes(int fd);
