/* The counts that say what became of every sample and event. */
#pragma once

#include <json.h>
#include <stdint.h>

/* Each name is a path in the JSON of status and of the meta files, and the key in a recording. */
#define HEALTH_COUNTERS(X)                                                 \
    X(SAMPLES_TOTAL, "samples.total")                                      \
    X(SAMPLES_MISSED, "samples.missed")                                    \
    X(SAMPLES_IN_KERNEL, "samples.walked_in_kernel")                       \
    X(SAMPLES_IN_DAEMON, "samples.walked_in_daemon")                       \
    X(SAMPLES_UNNAMED, "samples.with_unnamed_frames")                      \
    X(SAMPLES_IDLE, "samples.idle")                                        \
    X(SAMPLES_OUTSIDE, "samples.outside")                                  \
    X(TRUNCATED_TOO_DEEP, "samples.truncated_by_cause.too_deep")           \
    X(TRUNCATED_NO_RULES, "samples.truncated_by_cause.no_unwind_rules")    \
    X(TRUNCATED_UNREADABLE, "samples.truncated_by_cause.stack_unreadable") \
    X(TRUNCATED_UNMAPPED, "samples.truncated_by_cause.unknown_mapping")    \
    X(TRUNCATED_NO_ROOM, "samples.truncated_by_cause.no_room_for_copy")    \
    X(SAMPLES_LOST_RING, "samples.lost_by_cause.ring_full")                \
    X(SAMPLES_LOST_SKIPPED, "samples.lost_by_cause.skipped_by_kernel")     \
    X(SAMPLES_LOST_SHED, "samples.lost_by_cause.shed")                     \
    X(SAMPLES_LOST_UNWRITTEN, "samples.lost_by_cause.write_failed")        \
    X(EXTRA_SAMPLES_LOST, "samples.extra_lost")                            \
    X(BLOCKS_TOTAL, "blocked_stacks.total")                                \
    X(BLOCKS_TRUNCATED, "blocked_stacks.truncated")                        \
    X(BLOCKS_LOST, "blocked_stacks.lost")                                  \
    X(STACK_MAP_RESIZES, "stack_map.resizes")                              \
    X(STACK_MAP_SPILLS, "stack_map.spills")                                \
    X(SCHED_EVENTS, "sched.events")                                        \
    X(SCHED_LOST_RING, "sched.lost_by_cause.ring_full")                    \
    X(SCHED_LOST_SKIPPED, "sched.lost_by_cause.skipped_by_kernel")         \
    X(SCHED_LOST_SHED, "sched.lost_by_cause.shed")                         \
    X(SCHED_LOST_UNWRITTEN, "sched.lost_by_cause.write_failed")            \
    X(SHED_FLIGHT_RECORDER, "shed.flight_recorder_seconds")                \
    X(SHED_CACHES, "shed.caches_seconds")                                  \
    X(SHED_INLINES, "shed.inlines_seconds")                                \
    X(SHED_BLOCKED_STACKS, "shed.blocked_stacks_seconds")                  \
    X(SHED_SCHEDULER, "shed.scheduler_seconds")                            \
    X(SHED_SAMPLES, "shed.samples_seconds")                                \
    X(DESCRIPTORS_REFUSED, "names.descriptors_refused")                    \
    X(MAPPING_RECORDS_LOST, "names.mapping_records_lost")                  \
    X(FILES_UNREADABLE, "names.files_unreadable")                          \
    X(READS_TIMED_OUT, "names.reads_timed_out")                            \
    X(READER_RESTARTS, "names.reader_restarts")                            \
    X(JIT_BAD_RECORDS, "names.jit_bad_records")

enum health_counter {
#define X(id, name) HEALTH_##id,
    HEALTH_COUNTERS(X)
#undef X
    HEALTH_COUNTER_COUNT
};

struct health {
    uint64_t count[HEALTH_COUNTER_COUNT];
};

const char *health_name(enum health_counter counter);
/* HEALTH_COUNTER_COUNT if there is no such counter. */
enum health_counter health_counter_named(const char *name);

void health_add(struct health *sum, const struct health *more);
void health_subtract(struct health *sum, const struct health *part);
uint64_t health_samples_lost(const struct health *health);
uint64_t health_sched_lost(const struct health *health);

/* Adds the counts to object, nested by their names. Beside each X_by_cause goes its sum, X. */
void health_to_json(const struct health *health, struct json_object *object);
