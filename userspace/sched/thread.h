/* One thread's accounts. Private to the timeline, which decides what state a thread is in. */
#pragma once

#include "recording/wait_histogram.h"
#include "sched/digest.h"
#include "sched/turns.h"

enum {
    NO_CPU = -1
};

struct wait {
    uint64_t start_ns, end_ns;
    uint32_t cpu;
    struct holders *holders;
};

/* Only threads that did something in the open span have one. */
struct tally {
    /* These start afresh with each span. */
    uint64_t start_ns;
    uint64_t ns[REC_EXITED];
    uint32_t switches, preemptions, migrations;
    uint64_t longest_wait_ns;

    /* Of the present wait. */
    uint64_t charged_until_ns; /* how much of it has a holder */
    uint64_t throttled_ns;
    /*
     * Its holders since they last joined behind; and those before, once it outlasts a span. Most
     * waits are brief, and are charged only as they end: those leave both NULL.
     */
    struct holders *latest, *earlier;

    struct wait longest; /* of those too brief to be reported by themselves */
    struct holders behind;
    uint16_t buckets[WAIT_BUCKETS];
};

struct thread {
    enum rec_state state;
    int cpu;
    uint64_t entered_ns; /* its state */
    uint64_t since_ns;   /* up to here its time is accounted for */
    struct tally *tally;
    uint32_t references;
    uint32_t queue_index; /* among its CPU's waiting threads */
    bool woken_while_running;
    bool entered_unseen;       /* a census found it in its state */
    enum rec_holder_kind kind; /* other than a thread for the timeline's stand-ins */
    uint32_t digest_number;
    uint64_t digest_serial;
    uint32_t quota_us, quota_period_us; /* of the last quota that held it back */
    struct task_info info;
};

/* The digest that is being filled. Its serial tells whether a thread's digest_number is its own. */
struct digest_draft {
    struct sched_digest *digest;
    uint64_t serial;
    uint64_t span_waits, longest_wait_ns; /* of those offered one by one in the open span */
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

static inline bool thread_is_blocked(const struct thread *thread)
{
    return thread->state == REC_SLEEPING || thread->state == REC_UNINTERRUPTIBLE;
}

/* 0 for a stand-in. */
static inline uint32_t thread_number(struct thread *thread, struct digest_draft *draft)
{
    if (G_UNLIKELY(thread->digest_serial != draft->serial) && thread->kind == REC_HOLDER_THREAD) {
        thread->digest_serial = draft->serial;
        thread->digest_number = g_array_append_val(draft->digest->tasks, thread->info)->len;
    }
    return thread->digest_number;
}

/* Charges its present wait, up to now, to those turns. */
void thread_charge_wait(struct thread *thread, const struct turns *turns, uint64_t now_ns);

/* Its present wait ends now, behind those turns. It counts as one only if the thread gets to run.
 */
void thread_end_wait(struct thread *thread, const struct turns *turns, bool runs, uint64_t now_ns,
                     struct digest_draft *draft);

/* Reports a thread without a tally as having stayed in its state up to until_ns. */
void thread_report_rest(struct thread *thread, uint64_t until_ns, struct digest_draft *draft);
/* Reports its tally up to until_ns, and starts it afresh. */
void thread_report_tally(struct thread *thread, uint64_t until_ns, struct digest_draft *draft);
