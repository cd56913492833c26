/* What the scheduler did in a stretch of time, on its way from the timeline to a recording. */
#pragma once

#include <glib.h>

#include "recording/writer.h"
#include "records.h"

/*
 * The records' thread numbers count from 1 into tasks. Their pointers are unset: each record's
 * buckets and holders are the next ones in those arrays.
 */
struct sched_digest {
    GArray *tasks;          /* struct task_info */
    GArray *activities;     /* struct rec_activity */
    GArray *buckets;        /* struct rec_bucket */
    GArray *waits;          /* struct rec_wait */
    GArray *holders;        /* struct rec_holder */
    GArray *cpu_activities; /* struct rec_cpu_activity */
    GArray *gaps;           /* struct rec_gap */
};

struct sched_digest *sched_digest_new(void);
void sched_digest_free(struct sched_digest *digest);
size_t sched_digest_bytes(const struct sched_digest *digest);

/* threads has the recording's number for each of the digest's, so 0 first. */
void sched_digest_write(struct sched_digest *digest, const uint32_t *threads,
                        struct rec_writer *writer);
