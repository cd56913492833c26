#include "flight/flight.h"

#include "base/clock.h"

/* So that a quiet host does not fill the limit just because it is there. */
#define LONGEST_REACH_NS (120 * NS_PER_S)

struct flight {
    GMutex lock;
    GQueue batches;
    uint64_t bytes, limit_bytes, window_ns;
};

struct flight *flight_new(uint64_t limit_bytes)
{
    struct flight *flight = g_new0(struct flight, 1);
    g_mutex_init(&flight->lock);
    flight->limit_bytes = limit_bytes;
    return flight;
}

void flight_free(struct flight *flight)
{
    if (!flight)
        return;
    g_queue_clear_full(&flight->batches, (GDestroyNotify)g_bytes_unref);
    g_mutex_clear(&flight->lock);
    g_free(flight);
}

void flight_set_limit(struct flight *flight, uint64_t limit_bytes)
{
    g_mutex_lock(&flight->lock);
    flight->limit_bytes = limit_bytes;
    g_mutex_unlock(&flight->lock);
}

void flight_begin_window(struct flight *flight, uint64_t window_ns)
{
    g_mutex_lock(&flight->lock);
    flight->window_ns = window_ns;
    g_mutex_unlock(&flight->lock);
}

static uint64_t reach_ns(const struct flight *flight)
{
    const GQueue *batches = &flight->batches;
    return batches->head ? event_batch_of(batches->tail->data)->end_ns -
                               event_batch_of(batches->head->data)->start_ns
                         : 0;
}

void flight_add(struct flight *flight, GBytes *batch)
{
    g_mutex_lock(&flight->lock);
    g_queue_push_tail(&flight->batches, g_bytes_ref(batch));
    flight->bytes += g_bytes_get_size(batch);
    while (flight->batches.length > 1 &&
           (flight->bytes > flight->limit_bytes || reach_ns(flight) > LONGEST_REACH_NS)) {
        g_autoptr(GBytes) oldest = g_queue_pop_head(&flight->batches);
        flight->bytes -= g_bytes_get_size(oldest);
    }
    g_mutex_unlock(&flight->lock);
}

GPtrArray *flight_batches(struct flight *flight, uint64_t after_ns, uint64_t *window_ns)
{
    GPtrArray *batches = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    g_mutex_lock(&flight->lock);
    for (const GList *link = flight->batches.head; link; link = link->next)
        if (event_batch_of(link->data)->end_ns > after_ns)
            g_ptr_array_add(batches, g_bytes_ref(link->data));
    if (window_ns)
        *window_ns = flight->window_ns;
    g_mutex_unlock(&flight->lock);
    return batches;
}

struct flight_usage flight_usage(struct flight *flight)
{
    g_mutex_lock(&flight->lock);
    struct flight_usage usage = {flight->bytes, reach_ns(flight)};
    g_mutex_unlock(&flight->lock);
    return usage;
}
