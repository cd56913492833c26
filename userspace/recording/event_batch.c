#include "recording/event_batch.h"

#include <stddef.h>
#include <unistd.h>

#include "recording/chunk.h"

static size_t log_offset(const struct event_batch *batch)
{
    return offsetof(struct event_batch, threads) + (batch->thread_count + 1UL) * sizeof(uint32_t);
}

/* Padded, so that the next one in a file is aligned. */
static size_t batch_bytes(const struct event_batch *batch)
{
    size_t bytes = log_offset(batch) + batch->times_bytes + batch->details_bytes;
    return bytes + -bytes % _Alignof(struct event_batch);
}

GBytes *event_batch_new(uint64_t window_ns, struct rec_traced span, const struct event_log *log,
                        const uint32_t *threads, uint32_t thread_count)
{
    const struct event_batch head = {window_ns,       span.start_ns,     span.end_ns,
                                     log->times->len, log->details->len, thread_count};
    char *bytes = g_malloc0(batch_bytes(&head));
    char *at = mempcpy(bytes, &head, offsetof(struct event_batch, threads));
    at = mempcpy(at, threads, (thread_count + 1UL) * sizeof(*threads));
    at = mempcpy(at, log->times->str, head.times_bytes);
    memcpy(at, log->details->str, head.details_bytes);
    return g_bytes_new_take(bytes, batch_bytes(&head));
}

bool event_batch_append(GBytes *batch, int fd)
{
    GString bytes = {0};
    bytes.str = (char *)g_bytes_get_data(batch, &bytes.len);
    return write_at(fd, &bytes, lseek(fd, 0, SEEK_CUR)) &&
           lseek(fd, (off_t)bytes.len, SEEK_CUR) >= 0;
}

GPtrArray *event_batches_map(int fd, GError **error)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, error);
    if (!file)
        return NULL;
    g_autoptr(GBytes) all = g_mapped_file_get_bytes(file);
    GPtrArray *batches = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    size_t size = g_mapped_file_get_length(file);
    for (size_t at = 0, bytes; size - at >= sizeof(struct event_batch); at += bytes) {
        bytes = batch_bytes((const void *)(g_mapped_file_get_contents(file) + at));
        if (bytes > size - at)
            break;
        g_ptr_array_add(batches, g_bytes_new_from_bytes(all, at, bytes));
    }
    return batches;
}

struct event_cursor event_batch_read(const struct event_batch *batch)
{
    const uint8_t *times = (const uint8_t *)batch + log_offset(batch);
    const uint8_t *details = times + batch->times_bytes;
    return (struct event_cursor){.times = {times, details, false},
                                 .details = {details, details + batch->details_bytes, false},
                                 .thread_count = batch->thread_count};
}
