#include "recording/event_log.h"

void event_log_init(struct event_log *log)
{
    *log = (struct event_log){.times = g_string_new(NULL), .details = g_string_new(NULL)};
}

void event_log_clear(struct event_log *log)
{
    g_string_free(log->times, true);
    g_string_free(log->details, true);
}

static struct cursor cursor_over(const GString *bytes)
{
    return (struct cursor){(const uint8_t *)bytes->str, (const uint8_t *)bytes->str + bytes->len,
                           false};
}

struct event_cursor event_log_read(const struct event_log *log, uint32_t thread_count)
{
    return (struct event_cursor){.times = cursor_over(log->times),
                                 .details = cursor_over(log->details),
                                 .thread_count = thread_count};
}

bool event_cursor_next(struct event_cursor *cursor, struct rec_event *event)
{
    struct cursor *in = &cursor->details;
    if (!has_more(in))
        return false;
    unsigned first = *in->at++;
    if (first & EVENT_LOG_OTHER_CPU)
        cursor->cpu = get_cpu(in);
    cursor->time =
        within(in, cursor->time + get_ns(&cursor->times), 0, REC_NS_MAX >> EVENT_TIME_SHIFT);
    *event = (struct rec_event){
        .time_ns = cursor->time << EVENT_TIME_SHIFT,
        .cpu = cursor->cpu,
        .kind = within(in, first & EVENT_LOG_KIND_MASK, 0, REC_EVENT_GAP),
        .left_in = within(in, first >> EVENT_LOG_STATE_SHIFT & EVENT_LOG_STATE_MASK, 0, REC_EXITED),
        .outside = first & EVENT_LOG_OUTSIDE,
    };
    bool may_be_nobody = event->kind == REC_EVENT_SWITCH || event->kind >= REC_EVENT_CURRENT;
    event->thread = get_within(in, !may_be_nobody, cursor->thread_count);
    if (event_has_target(event->kind))
        event->target_cpu = get_cpu(in);
    return !in->bad && !cursor->times.bad;
}
