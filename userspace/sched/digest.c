#include "sched/digest.h"

#include "base/array.h"

#define ARRAYS(digest)                                                             \
    {                                                                              \
        (digest)->tasks, (digest)->activities, (digest)->buckets, (digest)->waits, \
            (digest)->holders, (digest)->cpu_activities, (digest)->gaps            \
    }

struct sched_digest *sched_digest_new(void)
{
    struct sched_digest *digest = g_new(struct sched_digest, 1);
    *digest = (struct sched_digest){
        .tasks = array_of(struct task_info),
        .activities = array_of(struct rec_activity),
        .buckets = array_of(struct rec_bucket),
        .waits = array_of(struct rec_wait),
        .holders = array_of(struct rec_holder),
        .cpu_activities = array_of(struct rec_cpu_activity),
        .gaps = array_of(struct rec_gap),
    };
    return digest;
}

void sched_digest_free(struct sched_digest *digest)
{
    if (!digest)
        return;
    GArray *arrays[] = ARRAYS(digest);
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_array_unref(arrays[i]);
    g_free(digest);
}

size_t sched_digest_bytes(const struct sched_digest *digest)
{
    GArray *arrays[] = ARRAYS(digest);
    size_t bytes = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        bytes += (size_t)arrays[i]->len * g_array_get_element_size(arrays[i]);
    return bytes;
}

void sched_digest_write(struct sched_digest *digest, const uint32_t *threads,
                        struct rec_writer *writer)
{
    array_each (struct rec_holder, holder, digest->holders)
        holder->thread = threads[holder->thread];

    size_t buckets = 0;
    array_each (struct rec_activity, activity, digest->activities) {
        activity->thread = threads[activity->thread];
        if (activity->bucket_count)
            activity->buckets = &g_array_index(digest->buckets, struct rec_bucket, buckets);
        buckets += activity->bucket_count;
        rec_writer_activity(writer, activity);
    }
    size_t holders = 0;
    array_each (struct rec_wait, wait, digest->waits) {
        wait->thread = threads[wait->thread];
        wait->holders = &g_array_index(digest->holders, struct rec_holder, holders);
        holders += wait->holder_count;
        rec_writer_wait(writer, wait);
    }
    array_each (struct rec_cpu_activity, activity, digest->cpu_activities)
        rec_writer_cpu_activity(writer, activity);
    array_each (struct rec_gap, gap, digest->gaps)
        rec_writer_gap(writer, gap);
}
