/*
 * One perf event for each online CPU. Its clock drives the sampler, and its ring carries the
 * kernel's records of mappings, forks, execs and exits.
 */
#pragma once

#include <linux/perf_event.h>

#include "kernel/programs.h"

struct cpu_events;

struct cpu_events *cpu_events_open(struct programs *programs, uint32_t hz, GError **error);
void cpu_events_close(struct cpu_events *events);
void cpu_events_set_rate(struct cpu_events *events, uint32_t hz);
uint64_t cpu_events_period_ns(const struct cpu_events *events);

/* Closes the CPU's event, with what its ring holds, and opens another unless it is offline. */
bool cpu_events_renew(struct cpu_events *events, uint32_t cpu, GError **error);
bool cpu_events_has(const struct cpu_events *events, uint32_t cpu);

/* Readable when a ring is filling up. */
int cpu_events_fd(const struct cpu_events *events);
uint32_t cpu_events_count(const struct cpu_events *events);

struct cpu_events_reader {
    /* A record ends in its time. */
    void (*record)(void *context, const struct perf_event_header *record, uint64_t time_ns);
    /* A ring was full from this time on. The kernel says so only later, with its next record. */
    void (*overflow)(void *context, uint64_t time_ns);
    void *context;
};
void cpu_events_drain(struct cpu_events *events, const struct cpu_events_reader *reader);
