/* Reads the CPUs' rings of scheduler events in place, and feeds them to a timeline in time order.
 */
#pragma once

#include "sched/timeline.h"

struct sched_merge;

struct sched_merge *sched_merge_new(struct sched_ring *rings, const __u64 *words,
                                    uint32_t ring_words, uint32_t cpus);
void sched_merge_free(struct sched_merge *merge);

/*
 * until_ns must be in the past. An event is in its ring before anything that it causes happens, so
 * the order then never shows an effect without its cause. Returns the number of counted events.
 */
uint64_t sched_merge_until(struct sched_merge *merge, uint64_t until_ns, struct timeline *timeline);
/* The same, but only counts them. */
uint64_t sched_merge_discard(struct sched_merge *merge, uint64_t until_ns);

/* The events that found no room, since the start. */
uint64_t sched_merge_lost(const struct sched_merge *merge);
