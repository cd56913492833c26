/*
 * Where the selected threads' time went, and whose fault each wait was. docs/why.md gives the
 * rules. Times are on the wall clock, and durations are summed over threads. Names are arbitrary
 * bytes.
 */
#pragma once

#include "analysis/stack_note.h"
#include "analysis/view.h"
#include "base/clock.h"

/* How far before the range a comparison, or a thread's history, reaches. */
#define WHY_HISTORY_NS (300 * NS_PER_S)

enum {
    WHY_NAME_BYTES = 64,
    WHY_HOPS = 4,
    WHY_WAKERS = 4,
    WHY_STALLS = 10,
    WHY_HOT_FUNCTIONS = 16,
};

/* A thread; or with ids of 0, a label such as "[timer]". */
struct why_who {
    uint32_t pid, tid;
    char process[WHY_NAME_BYTES], thread[WHY_NAME_BYTES];
};

/* The functions with the most samples, each with its commonest stack. The first is the hottest. */
struct why_hot {
    struct why_hot_function {
        struct stack_note *note; /* NULL in an unused entry */
        double weight, note_weight;
    } functions[WHY_HOT_FUNCTIONS];
};

enum why_relation {
    WHY_NEIGHBOUR,
    WHY_OWN_THREADS,
    WHY_OWN_SERVICE,
    WHY_QUOTA,
    WHY_OUTSIDE,
    WHY_IDLE_CPU,
    WHY_OTHERS,
};

/* A process that had the CPU, or a group of them. */
struct why_culprit {
    enum why_relation relation;
    struct why_who who; /* in a group, the one that took most */
    char *service;      /* its container or unit, or NULL */
    uint32_t processes;
    bool is_group, has_unlisted; /* the latter if there were more processes than that */
    bool is_mixed;               /* and those may have any name */
    uint64_t ns, who_ns;
    struct why_hot hot;
};

/* One step back from a wait: who ended it, and what that thread was doing until then. */
struct why_hop {
    enum rec_waker kind;
    struct why_who who;
    struct stack_note *stack;  /* as it woke the other; may be NULL */
    struct stack_note *before; /* where it was blocked or running; may be NULL */
    uint64_t queued_ns;    /* that it waited for a CPU meanwhile, if that was most of the time */
    struct why_who holder; /* of that CPU */
    uint64_t blocked_ns;   /* 0 if it was running */
    enum blocker blocker;
};

struct why_waker {
    uint64_t ns;         /* of the waits that processes of this name ended; 0 in an unused entry */
    uint64_t example_ns; /* the hops are those of the longest, or most telling */
    struct why_hop hops[WHY_HOPS];
    unsigned hop_count;
    bool passed_on; /* the first hop had the lock longest, and others had it briefly after */
};

/* One wait, at its whole length. */
struct why_stall {
    struct why_who who;
    int64_t start_ns;
    uint64_t ns;
    bool older;               /* it began before start_ns, when profd could not see */
    bool crowded;             /* no one holder had the CPU for half of it */
    bool ongoing;             /* when it was last seen */
    struct stack_note *stack; /* NULL for a wait for a CPU */
    enum blocker blocker;
    struct why_who
        other; /* who had the CPU longest, or the waker; its names are empty if unknown */
};

enum why_verdict {
    WHY_HELD_UP, /* nobody waits here by choice */
    WHY_STUCK,   /* a thread that was working waited here far longer than it usually does */
    WHY_ROUTINE, /* working threads wait here again and again */
    WHY_IDLE,
};

/* Where in their own code the threads of one program were blocked. */
struct why_place {
    enum why_verdict verdict;
    enum blocker blocker;
    bool uninterruptible;
    uint64_t ns, lifetime_ns; /* the latter is all the time of the threads that were here */
    uint32_t threads;
    uint32_t hung_threads; /* have been here for a second, and still are */
    uint32_t stuck_threads;
    uint64_t stuck_ns;
    struct why_stall longest; /* its stack stands for the place; ns is 0 if all waits were brief */
    struct why_waker wakers[WHY_WAKERS]; /* the commonest first */

    uint64_t traced_ns, starved_ns; /* of a lock: its holders' time, and their waits for a CPU */
    uint64_t score_ns, run_ns, routine_ns, stuck_score_ns;
    uint32_t visitors; /* threads that refer to it */
    char *key;
};

/* The five add up to the threads' lifetimes. */
struct why_times {
    uint64_t running_ns, waiting_ns, throttled_ns, blocked_ns, unknown_ns;
};

enum why_cause {
    WHY_NO_DATA,
    WHY_CAUSE_CPU,
    WHY_CAUSE_QUOTA,
    WHY_CAUSE_BLOCKED, /* in the first place */
    WHY_CAUSE_RUNNING,
    WHY_CAUSE_IDLE,
    WHY_CAUSE_UNKNOWN, /* most events were lost */
};

/* To be read, but not changed, after why_finish(). */
typedef struct why {
    struct range covered;
    uint64_t covered_ns;
    enum why_cause cause;
    bool short_of_cpu;      /* enough to be felt, whether or not that is the cause */
    bool held_up;           /* and likewise in the first place, against its will */
    struct why_who subject; /* the first thread seen */
    char *service;          /* that all threads are in, or NULL */
    bool many_processes, many_names;
    uint64_t threads;
    uint64_t active_threads, active_lifetime_ns; /* of those that account for its demand for CPU */
    struct why_times times;
    uint64_t uninterruptible_ns, idle_ns; /* parts of blocked_ns */
    uint32_t quota_us, quota_period_us;
    uint64_t steal_ns, cpu_ns; /* of all CPUs */
    uint64_t gap_count, gap_ns;
    bool lacks_stacks; /* offcpu was off for a part of the range */
    struct why_hot hot;
    GPtrArray *culprits;      /* longest first */
    GPtrArray *places;        /* those that matter most first; the idle ones last */
    GArray *stalls;           /* longest first */
    const struct why *before; /* what it is compared with, or NULL */

    GHashTable *threads_by_id, *places_by_key, *culprits_by_key;
    uint64_t views, busiest_run_ns;
    struct {
        uint64_t threads, demand_ns, lifetime_ns;
    } by_demand[64 + 1]; /* threads, by the bits in their running and waiting time */
} why_t;

struct why *why_new(void);
void why_free(struct why *why);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(why_t, why_free)

void why_add(struct why *why, const struct view *view);
/* Whether a thread is still in a wait that began before the range, where its past would tell. */
bool why_wants_history(const struct why *why);
/* history is NULL, or finished and of the time just before. With compare, why borrows it. */
void why_finish(struct why *why, const struct why *history, bool compare);

static inline uint64_t why_total_ns(const struct why_times *times)
{
    return times->running_ns + times->waiting_ns + times->throttled_ns + times->blocked_ns +
           times->unknown_ns;
}

/* Where a thread is stuck, this leaves out the idle threads beside it. */
static inline uint64_t why_place_ns(const struct why_place *place)
{
    return place->verdict == WHY_STUCK ? place->stuck_ns : place->ns;
}

/* Where the chain's threads end; the first hop, if that is no thread. */
static inline const struct why_hop *why_last_thread(const struct why_waker *waker)
{
    const struct why_hop *last = waker->hops;
    while (last + 1 < waker->hops + waker->hop_count && last[1].kind == REC_WAKER_THREAD)
        last++;
    return last;
}

static inline bool why_is_stuck_now(const struct why_place *place)
{
    return place->longest.ongoing &&
           (place->verdict == WHY_STUCK || (place->verdict == WHY_HELD_UP && place->hung_threads));
}
