/* One thread's accounts. Private to the timeline, which decides what state a thread is in. */
#pragma once

#include "recording/wait_histogram.h"
#include "sched/digest.h"

enum thread_state {
    STATE_RUNNING,
    STATE_WAITING,
    STATE_BLOCKED,
    STATE_UNKNOWN,
    THREAD_STATES
};

enum {
    LISTED_HOLDERS = 8,
    NO_CPU = -1
};

/* Who had the CPU, and for how long. When the list is full, the briefest joins the others. */
struct holders {
    uint32_t count;
    uint64_t others_ns;
    struct holder {
        struct thread *thread;
        uint64_t ns;
    } listed[LISTED_HOLDERS];
};

struct wait {
    uint64_t start_ns, end_ns;
    uint32_t cpu;
    struct holders holders;
};

/* Only threads that did something in the open span have one. */
struct tally {
    uint64_t start_ns;
    uint64_t ns[THREAD_STATES];
    uint32_t switches, preemptions, migrations;
    uint64_t longest_wait_ns;
    uint64_t charged_until_ns; /* how much of the present wait has a holder */
    struct wait present;
    struct wait longest; /* of those too brief to be reported by themselves */
    uint32_t buckets[WAIT_BUCKETS];
};

struct thread {
    enum thread_state state;
    int cpu;
    uint64_t since_ns; /* up to here its time is accounted for */
    struct tally *tally;
    uint32_t references;
    uint32_t queue_index; /* among its CPU's waiting threads */
    bool woken_while_running;
    bool gone;
    enum rec_holder_kind kind; /* other than a thread for the timeline's stand-ins */
    uint32_t digest_number;
    uint64_t digest_serial;
    struct task_info info;
};

/* The digest that is being filled. Its serial tells whether a thread's digest_number is its own. */
struct digest_draft {
    struct sched_digest *digest;
    uint64_t serial;
};

struct thread *thread_new(const struct task_info *info, uint64_t now_ns);

static inline struct thread *thread_ref(struct thread *thread)
{
    thread->references++;
    return thread;
}

static inline void thread_unref(struct thread *thread)
{
    if (--thread->references == 0)
        g_free(thread);
}

void holders_add(struct holders *holders, struct thread *thread, uint64_t ns);
void holders_clear(struct holders *holders);

/* Reports a thread without a tally as having stayed in its state up to until_ns. */
void thread_report_rest(struct thread *thread, uint64_t until_ns, struct digest_draft *draft);
/* Counts its present wait, which ends now. */
void thread_end_wait(struct thread *thread, uint64_t now_ns, struct digest_draft *draft);
/* Reports its tally up to until_ns, and starts it afresh. */
void thread_report_tally(struct thread *thread, uint64_t until_ns, struct digest_draft *draft);
