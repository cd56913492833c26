#include "sched/digest.h"

#include "base/array.h"

#define ARRAYS(digest)                                                                     \
    (digest)->tasks, (digest)->activities, (digest)->buckets, (digest)->activity_holders,  \
        (digest)->waits, (digest)->wait_holders, (digest)->cpu_activities, (digest)->gaps, \
        (digest)->blocked

struct sched_digest *sched_digest_new(uint64_t start_ns)
{
    struct sched_digest *digest = g_new(struct sched_digest, 1);
    *digest = (struct sched_digest){
        .start_ns = start_ns,
        .tasks = array_of(struct task_info),
        .activities = array_of(struct rec_activity),
        .buckets = array_of(struct rec_bucket),
        .activity_holders = array_of(struct rec_holder),
        .waits = array_of(struct rec_wait),
        .wait_holders = array_of(struct rec_holder),
        .cpu_activities = array_of(struct rec_cpu_activity),
        .gaps = array_of(struct rec_gap),
        .blocked = array_of(struct blocked_thread),
    };
    event_log_init(&digest->events);
    return digest;
}

void sched_digest_free(struct sched_digest *digest)
{
    if (!digest)
        return;
    GArray *arrays[] = {ARRAYS(digest)};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_array_unref(arrays[i]);
    event_log_clear(&digest->events);
    g_free(digest);
}

size_t sched_digest_bytes(const struct sched_digest *digest)
{
    GArray *arrays[] = {ARRAYS(digest)};
    size_t bytes = digest->events.times->len + digest->events.details->len;
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        bytes += (size_t)arrays[i]->len * g_array_get_element_size(arrays[i]);
    return bytes;
}

static const struct rec_holder *next_holders(GArray *holders, size_t *used, uint32_t count,
                                             const uint32_t *threads)
{
    struct rec_holder *next = count ? &g_array_index(holders, struct rec_holder, *used) : NULL;
    for (uint32_t i = 0; i < count; i++)
        next[i].thread = threads[next[i].thread];
    *used += count;
    return next;
}

void sched_digest_write(struct sched_digest *digest, const uint32_t *threads,
                        struct rec_writer *writer)
{
    size_t buckets = 0;
    size_t holders = 0;
    array_each (struct rec_activity, activity, digest->activities) {
        activity->thread = threads[activity->thread];
        if (activity->bucket_count)
            activity->buckets = &g_array_index(digest->buckets, struct rec_bucket, buckets);
        buckets += activity->bucket_count;
        activity->holders =
            next_holders(digest->activity_holders, &holders, activity->holder_count, threads);
        rec_writer_activity(writer, activity);
    }
    holders = 0;
    array_each (struct rec_wait, wait, digest->waits) {
        wait->thread = threads[wait->thread];
        wait->holders = next_holders(digest->wait_holders, &holders, wait->holder_count, threads);
        rec_writer_wait(writer, wait);
    }
    array_each (struct rec_cpu_activity, activity, digest->cpu_activities)
        rec_writer_cpu_activity(writer, activity);
    array_each (struct rec_gap, gap, digest->gaps)
        rec_writer_gap(writer, gap);
}
