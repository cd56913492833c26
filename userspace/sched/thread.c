#include "sched/thread.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/order.h"

/* Every long wait is reported, and a span's longest other one unless that is brief. */
#define LONG_WAIT_NS (10 * NS_PER_MS)
#define BRIEF_WAIT_NS (10 * NS_PER_US)

struct thread *thread_new(const struct task_info *info, uint64_t now_ns)
{
    struct thread *thread = g_new(struct thread, 1);
    *thread = (struct thread){
        .state = STATE_UNKNOWN,
        .cpu = NO_CPU,
        .since_ns = now_ns,
        .references = 1,
        .info = *info,
    };
    return thread;
}

void holders_add(struct holders *holders, struct thread *thread, uint64_t ns)
{
    struct holder *briefest = holders->listed;
    for (struct holder *holder = briefest; holder < holders->listed + holders->count; holder++) {
        if (holder->thread == thread) {
            holder->ns += ns;
            return;
        }
        if (holder->ns < briefest->ns)
            briefest = holder;
    }
    if (holders->count < LISTED_HOLDERS) {
        briefest = &holders->listed[holders->count++];
    } else {
        holders->others_ns += briefest->ns;
        thread_unref(briefest->thread);
    }
    *briefest = (struct holder){thread_ref(thread), ns};
}

void holders_clear(struct holders *holders)
{
    while (holders->count)
        thread_unref(holders->listed[--holders->count].thread);
    holders->others_ns = 0;
}

static uint32_t digest_number(struct thread *thread, struct digest_draft *draft)
{
    if (thread->kind != REC_HOLDER_THREAD)
        return 0;
    if (thread->digest_serial != draft->serial) {
        thread->digest_serial = draft->serial;
        thread->digest_number = g_array_append_val(draft->digest->tasks, thread->info)->len;
    }
    return thread->digest_number;
}

static int longest_first(const void *a, const void *b)
{
    return order_of(((const struct rec_holder *)b)->ns, ((const struct rec_holder *)a)->ns);
}

static uint32_t report_holders(const struct holders *holders, struct digest_draft *draft)
{
    struct rec_holder rows[LISTED_HOLDERS + 1];
    struct rec_holder others = {.kind = REC_HOLDER_OTHERS, .ns = holders->others_ns};
    uint32_t count = 0;
    for (uint32_t i = 0; i < holders->count; i++) {
        struct thread *thread = holders->listed[i].thread;
        uint64_t ns = holders->listed[i].ns;
        if (thread->kind == REC_HOLDER_OTHERS)
            others.ns += ns;
        else
            rows[count++] = (struct rec_holder){thread->kind, digest_number(thread, draft), ns};
    }
    if (others.ns)
        rows[count++] = others;
    qsort(rows, count, sizeof(*rows), longest_first);
    g_array_append_vals(draft->digest->holders, rows, count);
    return count;
}

static void report_wait(struct thread *thread, const struct wait *wait, struct digest_draft *draft)
{
    struct rec_wait row = {
        .thread = digest_number(thread, draft),
        .cpu = wait->cpu,
        .start_ns = wait->start_ns,
        .end_ns = wait->end_ns,
        .holder_count = report_holders(&wait->holders, draft),
    };
    g_array_append_val(draft->digest->waits, row);
}

void thread_end_wait(struct thread *thread, uint64_t now_ns, struct digest_draft *draft)
{
    struct tally *tally = thread->tally;
    struct wait *wait = &tally->present;
    uint64_t ns = now_ns - wait->start_ns;
    tally->buckets[wait_bucket(ns)]++;
    tally->longest_wait_ns = MAX(tally->longest_wait_ns, ns);
    if (ns < BRIEF_WAIT_NS)
        return;

    wait->end_ns = now_ns;
    wait->cpu = (uint32_t)thread->cpu;
    if (ns >= LONG_WAIT_NS) {
        report_wait(thread, wait, draft);
    } else if (ns > tally->longest.end_ns - tally->longest.start_ns) {
        struct wait shorter = tally->longest;
        tally->longest = *wait;
        *wait = shorter;
    }
}

static struct rec_activity activity_of(struct thread *thread, const uint64_t ns[THREAD_STATES],
                                       uint64_t start_ns, uint64_t end_ns,
                                       struct digest_draft *draft)
{
    return (struct rec_activity){
        .thread = digest_number(thread, draft),
        .start_ns = start_ns,
        .end_ns = end_ns,
        .run_ns = ns[STATE_RUNNING],
        .wait_ns = ns[STATE_WAITING],
        .blocked_ns = ns[STATE_BLOCKED],
        .unknown_ns = ns[STATE_UNKNOWN],
    };
}

void thread_report_rest(struct thread *thread, uint64_t until_ns, struct digest_draft *draft)
{
    if (until_ns <= thread->since_ns)
        return;
    uint64_t ns[THREAD_STATES] = {0};
    ns[thread->state] = until_ns - thread->since_ns;
    struct rec_activity row = activity_of(thread, ns, thread->since_ns, until_ns, draft);
    g_array_append_val(draft->digest->activities, row);
    thread->since_ns = until_ns;
}

void thread_report_tally(struct thread *thread, uint64_t until_ns, struct digest_draft *draft)
{
    struct tally *tally = thread->tally;
    tally->ns[thread->state] += until_ns - thread->since_ns;
    thread->since_ns = until_ns;

    struct rec_activity row = activity_of(thread, tally->ns, tally->start_ns, until_ns, draft);
    row.switches = tally->switches;
    row.preemptions = tally->preemptions;
    row.migrations = tally->migrations;
    row.longest_wait_ns = tally->longest_wait_ns;
    for (uint32_t i = 0, last = wait_bucket(tally->longest_wait_ns); i <= last; i++) {
        if (!tally->buckets[i])
            continue;
        struct rec_bucket bucket = {i, tally->buckets[i]};
        g_array_append_val(draft->digest->buckets, bucket);
        tally->buckets[i] = 0;
        row.bucket_count++;
    }
    g_array_append_val(draft->digest->activities, row);
    if (tally->longest.end_ns)
        report_wait(thread, &tally->longest, draft);

    holders_clear(&tally->longest.holders);
    tally->longest.start_ns = tally->longest.end_ns = 0;
    memset(tally, 0, offsetof(struct tally, charged_until_ns));
    tally->start_ns = until_ns;
}
