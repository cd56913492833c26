/* The flight recorder: the latest scheduler events, in bounded memory. Safe to call from any
 * thread. */
#pragma once

#include "recording/event_batch.h"

struct flight;

struct flight *flight_new(uint64_t limit_bytes);
void flight_free(struct flight *flight);

/* It holds from the next batch on. */
void flight_set_limit(struct flight *flight, uint64_t limit_bytes);
void flight_begin_window(struct flight *flight, uint64_t window_ns);
/* Keeps a reference, and forgets the oldest batches to make room. */
void flight_add(struct flight *flight, GBytes *batch);

/*
 * The batches (GBytes) that end after this time, oldest first. window_ns, unless NULL, gets the
 * start of the open window: no more batches of earlier ones will come.
 */
GPtrArray *flight_batches(struct flight *flight, uint64_t after_ns, uint64_t *window_ns);

struct flight_usage {
    uint64_t bytes, reach_ns;
};
struct flight_usage flight_usage(struct flight *flight);
