/*
 * A stretch of a window's scheduler events, kept apart from its recording. A batch is one block of
 * memory, so it is shared as a GBytes and passed to another process on the host as it is.
 */
#pragma once

#include "recording/event_log.h"

struct event_batch {
    uint64_t window_ns; /* the start of the window that defines its threads */
    uint64_t start_ns, end_ns;
    uint32_t times_bytes, details_bytes;
    uint32_t thread_count;
    uint32_t threads[]; /* the window's number for each of the log's, so 0 first; then the log */
};

/* threads has thread_count + 1 numbers. */
GBytes *event_batch_new(uint64_t window_ns, struct rec_traced span, const struct event_log *log,
                        const uint32_t *threads, uint32_t thread_count);
/* Writes it whole at the file's offset; or else leaves that as it was, and sets errno. */
bool event_batch_append(GBytes *batch, int fd);
/* The batches that were written to a file one after the other, up to any that is cut off. */
GPtrArray *event_batches_map(int fd, GError **error);

static inline const struct event_batch *event_batch_of(GBytes *bytes)
{
    return g_bytes_get_data(bytes, NULL);
}

struct event_cursor event_batch_read(const struct event_batch *batch);
