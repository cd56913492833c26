/*
 * Follows every thread through the scheduler's events, and accounts for its time in spans of about
 * a second. It claims only what the events show: around lost ones, time is unknown.
 */
#pragma once

#include "sched/digest.h"
#include "sched_events.h"

struct timeline;

/* It starts blind, as after a gap. */
struct timeline *timeline_new(uint32_t possible_cpus, uint64_t now_ns);
void timeline_free(struct timeline *timeline);

/* Events come in time order. extra holds the words that follow the event's own. */
void timeline_event(struct timeline *timeline, uint32_t cpu, uint64_t time_ns, uint64_t word,
                    const __u64 *extra);

/* Whether so many threads are active that timeline_expect() pays. */
bool timeline_outgrows_caches(const struct timeline *timeline);
/* Starts to fetch what a CPU's next two words will need. Either may be any word at all. */
void timeline_expect(struct timeline *timeline, uint64_t next, uint64_t after_next);

/*
 * After a gap only a census says what the threads off the CPUs are doing. Give all events up to its
 * start, call begin, give those up to its end, and call end. It also brings sleepers' names up to
 * date.
 */
bool timeline_needs_census(const struct timeline *timeline);
/* A census would find a thread that it has lost, but is not urgent. */
bool timeline_has_doubts(const struct timeline *timeline);
void timeline_begin_census(struct timeline *timeline, uint64_t time_ns);
void timeline_end_census(struct timeline *timeline, uint64_t time_ns,
                         const struct census_entry *entries, size_t count);

/* Reports the threads that did something since the last call; with everyone, also the rest. */
void timeline_end_span(struct timeline *timeline, uint64_t time_ns, bool everyone);

/* What was reported since the last call. All events up to time_ns must have been given. */
struct sched_digest *timeline_take_digest(struct timeline *timeline, uint64_t time_ns);
