/* A seeded scheduler that writes the rings as the kernel programs do, and knows the truth. */
#pragma once

#include "sched/merge.h"

struct simulated_thread {
    struct task_info info;
    enum rec_state state;
    uint32_t cpu;
    bool announced;
    uint64_t since_ns;
    uint64_t ns[REC_EXITED]; /* by state, up to since_ns */
    uint32_t switches, migrations;
    GList link; /* in its CPU's queue, or among the sleepers */
};

struct simulated_cpu {
    struct simulated_thread *current;
    GQueue queue;
};

struct simulated_host {
    GRand *random;
    uint32_t cpu_count, ring_words;
    uint32_t mean_step_ns;
    uint32_t exit_one_in; /* of the switches; 0 for never */
    uint64_t now_ns;
    struct sched_ring *rings;
    __u64 *words;
    struct simulated_cpu *cpus;
    GPtrArray *threads; /* all that ever were; a thread's parent_pid is its index here */
    GQueue sleepers;
};

/* Its threads start asleep, in processes of four and cgroups of sixteen. */
struct simulated_host *simulated_host_new(uint32_t seed, uint32_t cpus, uint32_t threads,
                                          uint32_t ring_words);
void simulated_host_free(struct simulated_host *host);

/* One waking, switch or migration. A thread that exits has a successor with its tid. */
void simulated_host_step(struct simulated_host *host);
/* Brings every thread's times up to now. */
void simulated_host_settle(struct simulated_host *host);

/* Does what the capture does: gives the timeline all events, and a census if it needs one. */
uint64_t simulated_host_drain(struct simulated_host *host, struct sched_merge *merge,
                              struct timeline *timeline);
