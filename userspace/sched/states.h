/* The timeline's inside: who is on which CPU and in which queue, and the moves between them. */
#pragma once

#include "sched/thread.h"
#include "sched/thread_table.h"

struct cpu {
    struct thread *current;
    uint64_t since_ns;
    uint64_t noted_ns;     /* up to here no turn is left to note */
    uint64_t gap_start_ns; /* 0 outside a gap */
    uint32_t waiting_count, waiting_room;
    struct thread **waiting;
    bool seen;
    uint32_t switches;
    uint64_t held_ns[REC_HOLDER_OTHERS + 1];
    struct turns turns;
};

struct timeline {
    uint64_t now_ns, span_start_ns;
    bool blind;      /* whatever leaves a CPU is unknown until the next census */
    bool has_doubts; /* a living thread may be missing from the table */
    uint64_t census_start_ns;
    GHashTable *retired; /* during a census, the tids that it may list although they are gone */
    struct digest_draft draft;
    GPtrArray *active; /* the threads with a tally, or that exited with one; each referenced */
    struct thread idle, outside, unknown;
    uint32_t cpu_count;
    struct cpu *cpus;
    struct thread_table threads;
    struct turns unknown_turns; /* for waits on no known CPU */
};

static inline bool thread_is_real(const struct thread *thread)
{
    return thread->kind == REC_HOLDER_THREAD;
}

/* A thread that is running is moved by states_vacate() instead. */
void states_set(struct timeline *timeline, struct thread *thread, enum rec_state state, int cpu);
/* The same between blocked and unknown. Most threads are asleep, and are spared a tally for that.
 */
void states_set_resting(struct timeline *timeline, struct thread *thread, enum rec_state state,
                        int cpu);

/* Puts the CPU's thread in state. states_occupy() then says who has the CPU. */
void states_vacate(struct timeline *timeline, uint32_t cpu, enum rec_state state);
void states_occupy(struct timeline *timeline, uint32_t cpu, struct thread *thread);

void states_migrate(struct timeline *timeline, struct thread *thread, int cpu);
/* Reports the thread for the last time, and forgets it. */
void states_retire(struct timeline *timeline, struct thread *thread);

/* Accounts for the CPU, and for those waiting for it, up to now. */
void states_charge_cpu(struct timeline *timeline, struct cpu *cpu);
