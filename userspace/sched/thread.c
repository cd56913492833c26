#include "sched/thread.h"

#include <string.h>

#include "base/clock.h"

/* Every long wait is reported, and a span's longest other one unless that is brief. */
#define LONG_WAIT_NS (10 * NS_PER_MS)
#define BRIEF_WAIT_NS (100 * NS_PER_US)
/* The longest period that a CPU quota can have, and a little more. */
#define LONGEST_THROTTLING_NS (1100 * NS_PER_MS)

/* On a swamped host every wait is long. Past this many, only a new longest is reported. */
enum {
    WAITS_PER_SPAN = 4000
};

struct thread *thread_new(const struct task_info *info, uint64_t now_ns)
{
    struct thread *thread = g_new(struct thread, 1);
    *thread = (struct thread){
        .state = REC_UNKNOWN,
        .cpu = NO_CPU,
        .entered_ns = now_ns,
        .since_ns = now_ns,
        .references = 1,
        .info = *info,
    };
    return thread;
}

static uint32_t report_holders(const struct thread *thread, struct holders *holders,
                               GArray *reported, struct digest_draft *draft)
{
    struct holder_row rows[HOLDER_ROWS];
    uint32_t count = holders_list(holders, thread, rows);
    for (const struct holder_row *row = rows; row < rows + count; row++) {
        struct rec_holder holder = {row->kind, row->thread ? thread_number(row->thread, draft) : 0,
                                    row->ns};
        g_array_append_val(reported, holder);
    }
    return count;
}

static void report_wait(struct thread *thread, const struct wait *wait, struct digest_draft *draft)
{
    uint64_t ns = wait->end_ns - wait->start_ns;
    if (++draft->span_waits > WAITS_PER_SPAN && ns <= draft->longest_wait_ns)
        return;
    draft->longest_wait_ns = MAX(draft->longest_wait_ns, ns);
    struct rec_wait row = {
        .thread = thread_number(thread, draft),
        .cpu = wait->cpu,
        .start_ns = wait->start_ns,
        .end_ns = wait->end_ns,
        .holder_count = report_holders(thread, wait->holders, draft->digest->wait_holders, draft),
    };
    g_array_append_val(draft->digest->waits, row);
}

static bool is_notable(const struct tally *tally, uint64_t ns)
{
    return ns >= LONG_WAIT_NS ||
           (ns >= BRIEF_WAIT_NS && ns > tally->longest.end_ns - tally->longest.start_ns);
}

/* Returns the holders that are no longer needed. */
static struct holders *keep_if_notable(struct thread *thread, struct wait wait,
                                       struct digest_draft *draft)
{
    struct wait *longest = &thread->tally->longest;
    uint64_t ns = wait.end_ns - wait.start_ns;
    if (ns >= LONG_WAIT_NS) {
        report_wait(thread, &wait, draft);
    } else if (is_notable(thread->tally, ns)) {
        struct holders *briefer = longest->holders;
        *longest = wait;
        return briefer;
    }
    return wait.holders;
}

static struct holders *settle_latest_holders(struct thread *thread)
{
    struct tally *tally = thread->tally;
    struct holders *latest = g_steal_pointer(&tally->latest) ?: holders_new();
    if (tally->throttled_ns)
        holders_blame_quota(latest, thread, tally->throttled_ns);
    tally->throttled_ns = 0;
    holders_add_all(&tally->behind, thread, latest);
    if (tally->earlier) {
        holders_add_all(latest, thread, tally->earlier);
        g_clear_pointer(&tally->earlier, holders_free);
    }
    return latest;
}

void thread_charge_wait(struct thread *thread, const struct turns *turns, uint64_t now_ns)
{
    struct tally *tally = thread->tally;
    if (now_ns == tally->charged_until_ns)
        return;
    if (!tally->latest)
        tally->latest = holders_new();
    turns_charge(turns, tally->charged_until_ns, thread, tally->latest);
    tally->charged_until_ns = now_ns;
}

G_GNUC_NO_INLINE static void end_notable_wait(struct thread *thread, const struct turns *turns,
                                              bool runs, uint64_t now_ns,
                                              struct digest_draft *draft)
{
    thread_charge_wait(thread, turns, now_ns);
    struct wait wait = {thread->entered_ns, now_ns, (uint32_t)thread->cpu,
                        settle_latest_holders(thread)};
    holders_free(runs ? keep_if_notable(thread, wait, draft) : wait.holders);
}

void thread_end_wait(struct thread *thread, const struct turns *turns, bool runs, uint64_t now_ns,
                     struct digest_draft *draft)
{
    struct tally *tally = thread->tally;
    uint64_t ns = now_ns - thread->entered_ns;
    if (!is_notable(tally, ns) && !tally->latest && !tally->earlier && !tally->throttled_ns)
        turns_charge(turns, tally->charged_until_ns, thread, &tally->behind);
    else
        end_notable_wait(thread, turns, runs, now_ns, draft);
    if (!runs)
        return;
    tally->longest_wait_ns = MAX(tally->longest_wait_ns, ns);
    if (G_UNLIKELY(++tally->buckets[wait_bucket(ns)] == UINT16_MAX))
        thread_report_tally(thread, now_ns, draft);
}

static struct rec_activity activity_of(struct thread *thread, const uint64_t ns[REC_EXITED],
                                       uint64_t start_ns, uint64_t end_ns,
                                       struct digest_draft *draft)
{
    return (struct rec_activity){
        .thread = thread_number(thread, draft),
        .start_ns = start_ns,
        .end_ns = end_ns,
        .run_ns = ns[REC_RUNNING],
        .wait_ns = ns[REC_WAITING],
        .blocked_ns = ns[REC_SLEEPING] + ns[REC_UNINTERRUPTIBLE],
        .unknown_ns = ns[REC_UNKNOWN],
        .uninterruptible_ns = ns[REC_UNINTERRUPTIBLE],
        .state = thread->state,
        .state_since_ns = thread->entered_unseen ? 0 : thread->entered_ns,
    };
}

void thread_report_rest(struct thread *thread, uint64_t until_ns, struct digest_draft *draft)
{
    if (until_ns <= thread->since_ns)
        return;
    uint64_t ns[REC_EXITED] = {0};
    ns[thread->state] = until_ns - thread->since_ns;
    struct rec_activity row = activity_of(thread, ns, thread->since_ns, until_ns, draft);
    g_array_append_val(draft->digest->activities, row);
    thread->since_ns = until_ns;
}

/* A quota's part in a wait is known only at its end, so such a wait's holders are kept back. */
static void report_unfinished_wait(struct thread *thread, uint64_t now_ns)
{
    struct tally *tally = thread->tally;
    if (tally->latest &&
        (!thread->quota_us || now_ns - thread->entered_ns >= LONGEST_THROTTLING_NS))
        tally->earlier = settle_latest_holders(thread);
}

static uint32_t report_buckets(struct tally *tally, GArray *reported)
{
    uint32_t count = 0;
    for (uint32_t i = 0, last = wait_bucket(tally->longest_wait_ns); i <= last; i++) {
        if (!tally->buckets[i])
            continue;
        struct rec_bucket bucket = {i, tally->buckets[i]};
        g_array_append_val(reported, bucket);
        tally->buckets[i] = 0;
        count++;
    }
    return count;
}

void thread_report_tally(struct thread *thread, uint64_t until_ns, struct digest_draft *draft)
{
    struct tally *tally = thread->tally;
    if (thread->state != REC_EXITED)
        tally->ns[thread->state] += until_ns - thread->since_ns;
    thread->since_ns = until_ns;
    report_unfinished_wait(thread, until_ns);

    struct rec_activity row = activity_of(thread, tally->ns, tally->start_ns, until_ns, draft);
    row.switches = tally->switches;
    row.preemptions = tally->preemptions;
    row.migrations = tally->migrations;
    row.longest_wait_ns = tally->longest_wait_ns;
    row.bucket_count = report_buckets(tally, draft->digest->buckets);
    row.holder_count =
        report_holders(thread, &tally->behind, draft->digest->activity_holders, draft);
    if (tally->behind.ns_without_thread[REC_HOLDER_QUOTA]) {
        row.quota_us = thread->quota_us;
        row.quota_period_us = thread->quota_period_us;
    }
    g_array_append_val(draft->digest->activities, row);
    if (tally->longest.end_ns)
        report_wait(thread, &tally->longest, draft);

    holders_clear(&tally->behind);
    holders_free(tally->longest.holders);
    tally->longest = (struct wait){0};
    memset(tally, 0, offsetof(struct tally, charged_until_ns));
    tally->start_ns = until_ns;
}
