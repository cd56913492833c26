#include "analysis/histogram.h"

#include <glib.h>
#include <string.h>

#include "recording/wait_histogram.h"

enum {
    GROWTH = 8
};

_Static_assert(WAIT_BUCKETS <= 256, "a bucket's number has eight bits");

void histogram_clear(struct histogram *histogram)
{
    g_free(histogram->buckets);
    *histogram = (struct histogram){0};
}

void histogram_add(struct histogram *histogram, uint32_t bucket, uint64_t count)
{
    if (!count)
        return;
    uint32_t at = 0;
    for (uint32_t end = histogram->bucket_count; at < end;) {
        uint32_t middle = (at + end) / 2;
        if (histogram->buckets[middle].bucket < bucket)
            at = middle + 1;
        else
            end = middle;
    }
    if (at == histogram->bucket_count || histogram->buckets[at].bucket != bucket) {
        if (histogram->bucket_count % GROWTH == 0)
            histogram->buckets = g_renew(struct histogram_bucket, histogram->buckets,
                                         histogram->bucket_count + GROWTH);
        memmove(&histogram->buckets[at + 1], &histogram->buckets[at],
                (histogram->bucket_count++ - at) * sizeof(*histogram->buckets));
        histogram->buckets[at] = (struct histogram_bucket){.bucket = bucket};
    }
    histogram->buckets[at].count += count;
    histogram->count += count;
}

uint64_t histogram_percentile_ns(const struct histogram *histogram, unsigned percent)
{
    uint64_t longest_ns = histogram->longest_ns;
    uint64_t rank = (histogram->count * percent + 99) / 100;
    if (longest_ns && rank == histogram->count)
        return longest_ns;

    uint64_t seen = 0;
    for (uint32_t i = 0; i < histogram->bucket_count; i++) {
        seen += histogram->buckets[i].count;
        if (seen < rank)
            continue;
        unsigned bucket = histogram->buckets[i].bucket;
        uint64_t middle = (wait_bucket_floor(bucket) + wait_bucket_floor(bucket + 1)) / 2;
        return longest_ns ? MIN(middle, longest_ns) : middle;
    }
    return longest_ns;
}
