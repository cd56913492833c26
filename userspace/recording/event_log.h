/* Scheduler events in their stored form, which is compact enough to also keep them in memory. */
#pragma once

#include "recording/wire.h"

/* Finer than this, an event's time is noise that does not compress. */
enum {
    EVENT_TIME_SHIFT = 6
};

/* An event's first byte. */
enum {
    EVENT_LOG_KIND_MASK = 7,
    EVENT_LOG_STATE_SHIFT = 3,
    EVENT_LOG_STATE_MASK = 7,
    EVENT_LOG_OUTSIDE = 1 << 6,
    EVENT_LOG_OTHER_CPU = 1 << 7,
};

/* Times and the rest are kept apart, as each compresses better alone. */
struct event_log {
    GString *times, *details;
    uint64_t time; /* of the last event, in stored units */
    uint32_t cpu;  /* of the last event */
};

void event_log_init(struct event_log *log);
void event_log_clear(struct event_log *log);

static inline bool event_has_target(enum rec_event_kind kind)
{
    return kind == REC_EVENT_NEW || kind == REC_EVENT_MIGRATE;
}

/* An event earlier than the last one gets that one's time. */
static inline __attribute__((always_inline)) void event_log_add(struct event_log *log,
                                                                const struct rec_event *event)
{
    uint64_t time = MAX(event->time_ns >> EVENT_TIME_SHIFT, log->time);
    put_number(log->times, time - log->time);
    log->time = time;

    bool other_cpu = event->cpu != log->cpu;
    uint8_t *at = begin_bytes(log->details, 1 + 3 * VARINT_MOST_BYTES);
    *at++ = event->kind | event->left_in << EVENT_LOG_STATE_SHIFT |
            (event->outside ? EVENT_LOG_OUTSIDE : 0) | (other_cpu ? EVENT_LOG_OTHER_CPU : 0);
    if (other_cpu)
        at = encode_number(at, log->cpu = event->cpu);
    at = encode_number(at, event->thread);
    if (event_has_target(event->kind))
        at = encode_number(at, event->target_cpu);
    end_bytes(log->details, at);
}

struct event_cursor {
    struct cursor times, details;
    uint64_t time;
    uint32_t cpu;
    uint32_t thread_count; /* the highest thread number that an event may have */
};

struct event_cursor event_log_read(const struct event_log *log, uint32_t thread_count);
/* False at the end, or at a bad event, which marks one of the two cursors. */
bool event_cursor_next(struct event_cursor *cursor, struct rec_event *event);
