/* Scheduler events, fetched from the daemon's flight recorder before it forgets them. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct event_spool event_spool_t;

/* Borrows the socket's path. It will have the events from since_ns on, on CLOCK_MONOTONIC. */
struct event_spool *event_spool_new(const char *socket, uint64_t since_ns, GError **error);
void event_spool_free(struct event_spool *spool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(event_spool_t, event_spool_free)

/* Adds those that have come since the last call. */
bool event_spool_pull(struct event_spool *spool, GError **error);
/* The start of the window that was open at the last pull. Those before it are finished. */
uint64_t event_spool_open_window_ns(const struct event_spool *spool);
/* What it has, as GBytes of struct event_batch. They take no memory until they are read. */
GPtrArray *event_spool_batches(const struct event_spool *spool, GError **error);
/* Forgets the events of finished windows. */
bool event_spool_trim(struct event_spool *spool, GError **error);
