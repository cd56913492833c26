/* Run-queue waits by length. Only the buckets in use take memory: there is one for each thread. */
#pragma once

#include <stdint.h>

/* All zeros is empty. */
struct histogram {
    uint64_t count;
    uint64_t longest_ns; /* for the owner to keep; 0 if unknown */
    struct histogram_bucket {
        uint64_t bucket : 8, count : 56;
    } * buckets; /* rising; see recording/wait_histogram.h */
    uint32_t bucket_count;
};

void histogram_clear(struct histogram *histogram);
void histogram_add(struct histogram *histogram, uint32_t bucket, uint64_t count);

/* The middle of the percentile's bucket, which is within 7%. The 100th is the longest wait. */
uint64_t histogram_percentile_ns(const struct histogram *histogram, unsigned percent);
