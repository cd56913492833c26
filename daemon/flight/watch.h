/* Looks out for long run-queue waits, and gathers the events around them. On the resolver's thread.
 */
#pragma once

#include "capture/batch.h"
#include "flight/flight.h"
#include "store/store.h"

struct watch;

/* An incident holds on to about limit_bytes of events, and is shorter if there are more. */
struct watch *watch_new(struct flight *flight, struct store *store, uint64_t limit_bytes);
void watch_free(struct watch *watch);
/* For the flight recorder. An incident gets half as much. */
void watch_set_memory(struct watch *watch, uint64_t flight_bytes);

/* Adds the batch's events to the flight recorder. Its digest must still have its own numbers. */
void watch_digest(struct watch *watch, const struct batch *batch, const uint32_t *threads,
                  uint64_t window_ns);
/* Whether an incident is complete, but for what only a sync writes: the threads that sleep. */
bool watch_awaits_sync(const struct watch *watch);
/* Hands it to the store. If stopping, also one that is not complete. */
void watch_synced(struct watch *watch, bool stopping);

/* Waits past trigger-wait that started no incident and fell into none. */
uint64_t watch_waits_skipped(const struct watch *watch);
