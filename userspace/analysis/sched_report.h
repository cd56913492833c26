/* Where threads and CPUs spent their time, over any number of views. Times are on the wall clock.
 */
#pragma once

#include "analysis/histogram.h"
#include "analysis/tasks.h"

enum {
    SCHED_WORST_WAITS = 20,
    SCHED_GAPS = 100,
};

struct sched_thread {
    const struct task *task;
    uint64_t run_ns, wait_ns, blocked_ns, unknown_ns;
    uint64_t throttled_ns, uninterruptible_ns; /* parts of wait_ns and of blocked_ns */
    uint64_t switches, preemptions, migrations;
    struct histogram waits;
};

struct sched_cpu {
    uint32_t cpu;
    uint64_t busy_ns, outside_ns, idle_ns, unknown_ns;
    uint64_t switches;
};

struct sched_holder {
    const struct task *task; /* NULL unless its kind has a thread */
    enum rec_holder_kind kind;
    uint64_t ns;
};

/* A wait that overlaps the range, at its whole length. */
struct sched_wait {
    const struct task *task;
    uint32_t cpu;
    int64_t start_ns;
    uint64_t ns;
    uint32_t holder_count;
    struct sched_holder holders[];
};

struct sched_gap {
    uint32_t cpu;
    int64_t start_ns;
    uint64_t ns;
};

/* To be read, but not changed, after sched_report_finish(). */
typedef struct sched_report {
    struct range covered; /* from the first view that traced the scheduler to the last, or zeros */
    GPtrArray *threads;   /* those that waited longest first */
    GPtrArray *cpus;      /* by number; with all threads, whatever was selected */
    GPtrArray *worst_waits; /* longest first */
    GArray *gaps;           /* the first SCHED_GAPS */
    uint64_t gap_count;
    struct histogram waits;

    struct task_table *tasks;
    GHashTable *threads_by_task, *cpus_by_number;
    const struct view *view;
} sched_report_t;

struct sched_report *sched_report_new(void);
void sched_report_free(struct sched_report *report);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sched_report_t, sched_report_free)

void sched_report_add(struct sched_report *report, const struct view *view);
void sched_report_finish(struct sched_report *report);

/* The thread's name, or else the label of its kind. */
const char *sched_holder_name(const struct sched_holder *holder);
