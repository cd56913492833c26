/*
 * Scheduler events. Each CPU has a ring of 64-bit words that only it writes, and that the daemon
 * reads in place, a batch at a time.
 */
#pragma once

#include "block_choice.h"
#include "records.h"

enum sched_event {
    EVENT_CLOCK,   /* the word holds the time itself, where a delta would not fit */
    EVENT_SWITCH,  /* to this thread; the detail is an enum sched_leave */
    EVENT_WAKING,  /* this thread */
    EVENT_NEW,     /* this thread is runnable for the first time; the next word is its CPU */
    EVENT_MIGRATE, /* this thread; the next word is its new CPU */
    EVENT_TASK,    /* who this thread is from now on; a task_info follows */
    EVENT_CURRENT, /* this thread has the CPU, though no switch said so */
    EVENT_LEFT,    /* this thread moved out of scope, or to another tid */
    EVENT_GAP,     /* the ring is full, and events are being lost */
    /* Before a switch to this thread. Then the time lost, and quota << 32 | period in microseconds.
     */
    EVENT_THROTTLED,
    EVENT_OFFLINE, /* the CPU is, until its next switch */
};

/* How a thread left its CPU. */
enum sched_leave {
    LEAVE_RUNNABLE,
    LEAVE_SLEEPING,
    LEAVE_UNINTERRUPTIBLE,
    LEAVE_DEAD
};

/* A thread is its tid, or one of these. */
enum {
    THREAD_IDLE = 0,
    THREAD_LIMIT = 1 << 22,
    THREAD_OUTSIDE = THREAD_LIMIT,
    THREAD_UNKNOWN
};

enum {
    EVENT_KIND_BITS = 4,
    EVENT_DETAIL_BITS = 5,
    EVENT_THREAD_SHIFT = EVENT_KIND_BITS + EVENT_DETAIL_BITS,
    EVENT_DELTA_SHIFT = 32,
    EVENT_TASK_WORDS = sizeof(struct task_info) / sizeof(__u64),
};

/* The word's upper half is added when it is sent: nanoseconds since the CPU's previous event. */
static inline __u32 event_word(enum sched_event kind, __u32 thread, __u32 detail)
{
    return kind | detail << EVENT_KIND_BITS | thread << EVENT_THREAD_SHIFT;
}

static inline enum sched_event event_kind(__u64 word)
{
    return (enum sched_event)(word & ((1 << EVENT_KIND_BITS) - 1));
}

static inline __u32 event_detail(__u64 word)
{
    return (word >> EVENT_KIND_BITS) & ((1 << EVENT_DETAIL_BITS) - 1);
}

static inline __u32 event_thread(__u64 word)
{
    return (__u32)word >> EVENT_THREAD_SHIFT;
}

/* Whether it is one of the scheduler's own events, which status counts. */
static inline __u32 event_is_counted(enum sched_event kind)
{
    return kind >= EVENT_SWITCH && kind <= EVENT_MIGRATE;
}

/* The words that follow an event's own. */
static inline __u32 event_extra_words(enum sched_event kind)
{
    if (kind == EVENT_TASK)
        return EVENT_TASK_WORDS;
    if (kind == EVENT_THROTTLED)
        return 2;
    return kind == EVENT_NEW || kind == EVENT_MIGRATE;
}

struct sched_ring {
    /* Written by the CPU. */
    __u64 head;
    __u64 last_event_ns;
    __u64 lost;
    __u32 current;
    __u16 in_gap;
    __u16 stack_is_due; /* of the thread that is being switched to */
    struct block_budget budget;
    __u64 cpu_line[3];
    /* Written by the daemon. */
    __u64 tail;
    __u64 daemon_line[7];
};
_Static_assert(sizeof(struct sched_ring) == 128, "a cache line for each writer");

/* A thread as the task iterator found it. */
struct census_entry {
    struct task_info task;
    __u32 cpu;
    __u16 on_cpu;
    __u16 state; /* enum sched_leave, as if it left now */
};
