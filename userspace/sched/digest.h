/* What the scheduler did in a stretch of time, on its way from the timeline to a recording. */
#pragma once

#include <glib.h>

#include "recording/event_log.h"
#include "recording/writer.h"
#include "records.h"

struct blocked_thread {
    uint32_t thread;
    bool uninterruptible;
    uint64_t since_ns; /* at least */
};

/*
 * The records' thread numbers count from 1 into tasks. Their pointers are unset: each record's
 * buckets and holders are the next ones in those arrays.
 */
struct sched_digest {
    uint64_t start_ns, end_ns;
    GArray *tasks;            /* struct task_info */
    GArray *activities;       /* struct rec_activity */
    GArray *buckets;          /* struct rec_bucket */
    GArray *activity_holders; /* struct rec_holder */
    GArray *waits;            /* struct rec_wait */
    GArray *wait_holders;     /* struct rec_holder */
    GArray *cpu_activities;   /* struct rec_cpu_activity */
    GArray *gaps;             /* struct rec_gap */
    GArray *blocked;          /* struct blocked_thread: all at end_ns, if it ends with everyone */
    struct event_log events;  /* all of them, after who had each CPU at start_ns */
};

struct sched_digest *sched_digest_new(uint64_t start_ns);
void sched_digest_free(struct sched_digest *digest);
size_t sched_digest_bytes(const struct sched_digest *digest);

/*
 * Writes all but blocked and events, and leaves the recording's thread numbers in the records.
 * threads has that number for each of the digest's, so 0 first.
 */
void sched_digest_write(struct sched_digest *digest, const uint32_t *threads,
                        struct rec_writer *writer);
