#include "recording/events.h"

#include "recording/event_log.h"
#include "recording/wait_histogram.h"

struct decoder {
    const struct rec_visitor *visitor;
    void *context;
    uint32_t thread_count, stack_count;
    uint64_t time_ns, weight_ns; /* of the record before */
};

static uint64_t get_time(struct decoder *decoder, struct cursor *in)
{
    decoder->time_ns += get_signed(in);
    return within(in, decoder->time_ns, 0, REC_NS_MAX);
}

static void get_span(struct decoder *decoder, struct cursor *in, uint64_t *start_ns,
                     uint64_t *end_ns)
{
    *start_ns = get_time(decoder, in);
    *end_ns = within(in, *start_ns + get_ns(in), 0, REC_NS_MAX);
}

static uint32_t get_thread(const struct decoder *decoder, struct cursor *in)
{
    return get_within(in, 1, decoder->thread_count);
}

static uint64_t get_earlier_time(struct cursor *in, uint64_t later_ns)
{
    uint64_t stored = get_number(in);
    return stored ? later_ns - within(in, stored - 1, 0, later_ns) : 0;
}

/* A value that a later release has added reads as fallback. */
static unsigned get_choice(struct cursor *in, unsigned highest, unsigned fallback)
{
    uint64_t value = get_number(in);
    return value <= highest ? value : fallback;
}

static uint32_t get_holders(const struct decoder *decoder, struct cursor *in,
                            struct rec_holder holders[REC_HOLDERS_MAX])
{
    uint32_t count = get_count(in, REC_HOLDERS_MAX);
    for (uint32_t i = 0; i < count; i++) {
        holders[i].kind = get_choice(in, REC_HOLDER_KINDS - 1, REC_HOLDER_OTHERS);
        holders[i].thread =
            get_within(in, rec_holder_has_thread(holders[i].kind), decoder->thread_count);
        holders[i].ns = get_ns(in);
    }
    return count;
}

static struct rec_sample get_sample(struct decoder *decoder, struct cursor *in)
{
    struct rec_sample sample;
    sample.time_ns = get_time(decoder, in);
    decoder->weight_ns += get_signed(in);
    sample.weight_ns = within(in, decoder->weight_ns, 0, UINT32_MAX);
    sample.truncated = get_number(in) & SAMPLE_TRUNCATED;
    sample.cpu = get_cpu(in);
    sample.thread = get_thread(decoder, in);
    sample.stack = get_within(in, 0, decoder->stack_count);
    return sample;
}

static void visit_sample(struct decoder *decoder, struct cursor *in)
{
    struct rec_sample sample = get_sample(decoder, in);
    if (!in->bad)
        decoder->visitor->sample(decoder->context, &sample);
}

static void visit_extra_sample(struct decoder *decoder, struct cursor *in)
{
    struct rec_sample sample = get_sample(decoder, in);
    if (!in->bad)
        decoder->visitor->extra_sample(decoder->context, &sample);
}

static void visit_activity(struct decoder *decoder, struct cursor *in)
{
    struct rec_bucket buckets[WAIT_BUCKETS];
    struct rec_holder holders[REC_HOLDERS_MAX];
    struct rec_activity activity = {.buckets = buckets, .holders = holders};
    get_span(decoder, in, &activity.start_ns, &activity.end_ns);
    activity.thread = get_thread(decoder, in);
    activity.run_ns = get_ns(in);
    activity.wait_ns = get_ns(in);
    activity.unknown_ns = get_ns(in);
    uint64_t rest_ns = activity.end_ns - activity.start_ns - activity.run_ns - activity.wait_ns -
                       activity.unknown_ns;
    activity.blocked_ns = within(in, rest_ns - get_signed(in), 0, REC_NS_MAX);
    activity.switches = get_u32(in);
    activity.preemptions = get_u32(in);
    activity.migrations = get_u32(in);
    activity.longest_wait_ns = get_ns(in);
    activity.bucket_count = get_count(in, WAIT_BUCKETS);
    for (uint32_t i = 0; i < activity.bucket_count; i++) {
        buckets[i].bucket = get_within(in, 0, WAIT_BUCKETS - 1);
        buckets[i].count = get_u32(in);
    }
    activity.uninterruptible_ns = get_ns(in);
    activity.holder_count = get_holders(decoder, in, holders);
    activity.quota_us = get_u32(in);
    activity.quota_period_us = get_u32(in);
    activity.state = get_choice(in, REC_EXITED, REC_UNKNOWN);
    activity.state_since_ns = get_earlier_time(in, activity.end_ns);
    if (!in->bad)
        decoder->visitor->activity(decoder->context, &activity);
}

static void visit_wait(struct decoder *decoder, struct cursor *in)
{
    struct rec_holder holders[REC_HOLDERS_MAX];
    struct rec_wait wait = {.holders = holders};
    get_span(decoder, in, &wait.start_ns, &wait.end_ns);
    wait.thread = get_thread(decoder, in);
    wait.cpu = get_cpu(in);
    wait.holder_count = get_holders(decoder, in, holders);
    if (!in->bad)
        decoder->visitor->wait(decoder->context, &wait);
}

static void visit_cpu_activity(struct decoder *decoder, struct cursor *in)
{
    struct rec_cpu_activity activity;
    get_span(decoder, in, &activity.start_ns, &activity.end_ns);
    activity.cpu = get_cpu(in);
    activity.busy_ns = get_ns(in);
    activity.outside_ns = get_ns(in);
    activity.idle_ns = get_ns(in);
    activity.unknown_ns = get_ns(in);
    activity.switches = get_u32(in);
    if (!in->bad)
        decoder->visitor->cpu_activity(decoder->context, &activity);
}

static void visit_gap(struct decoder *decoder, struct cursor *in)
{
    struct rec_gap gap;
    get_span(decoder, in, &gap.start_ns, &gap.end_ns);
    gap.cpu = get_cpu(in);
    if (!in->bad)
        decoder->visitor->gap(decoder->context, &gap);
}

static void visit_remark(struct decoder *decoder, struct cursor *in)
{
    g_autoptr(GStringChunk) strings = g_string_chunk_new(1);
    struct rec_remark remark;
    remark.thread = get_thread(decoder, in);
    remark.text = get_string(in, strings);
    in->bad |= !remark.text;
    if (!in->bad)
        decoder->visitor->remark(decoder->context, &remark);
}

static void visit_block(struct decoder *decoder, struct cursor *in)
{
    struct rec_block block;
    get_span(decoder, in, &block.from_ns, &block.end_ns);
    block.start_ns = get_earlier_time(in, block.from_ns);
    uint64_t flags = get_number(in);
    block.truncated = flags & BLOCK_TRUNCATED;
    block.uninterruptible = flags & BLOCK_UNINTERRUPTIBLE;
    block.ongoing = flags & BLOCK_ONGOING;
    block.waker_truncated = flags & BLOCK_WAKER_TRUNCATED;
    block.thread = get_thread(decoder, in);
    block.stack = get_within(in, 0, decoder->stack_count);
    block.weight_ns = get_ns(in);
    block.waker = get_choice(in, REC_WAKER_OUTSIDE, REC_WAKER_UNKNOWN);
    block.waker_thread = get_within(in, block.waker == REC_WAKER_THREAD, decoder->thread_count);
    block.waker_stack = get_within(in, 0, decoder->stack_count);
    if (!in->bad)
        decoder->visitor->block(decoder->context, &block);
}

static void visit_steal(struct decoder *decoder, struct cursor *in)
{
    struct rec_steal steal;
    get_span(decoder, in, &steal.start_ns, &steal.end_ns);
    steal.cpu = get_cpu(in);
    steal.ns = get_ns(in);
    if (!in->bad)
        decoder->visitor->steal(decoder->context, &steal);
}

static void visit_traced(struct decoder *decoder, struct cursor *in)
{
    struct rec_traced traced;
    get_span(decoder, in, &traced.start_ns, &traced.end_ns);
    if (!in->bad)
        decoder->visitor->traced(decoder->context, &traced);
}

static bool visit_sched_events(const struct decoder *decoder, struct cursor in)
{
    struct event_cursor cursor = {.thread_count = decoder->thread_count};
    cursor.times = get_record(&in);
    cursor.details = get_record(&in);
    for (struct rec_event event; event_cursor_next(&cursor, &event);)
        decoder->visitor->event(decoder->context, &event);
    return !cursor.times.bad && !cursor.details.bad;
}

typedef void visit_function(struct decoder *decoder, struct cursor *in);

static visit_function *function_for(const struct rec_visitor *visitor, uint32_t type)
{
    switch (type) {
    case CHUNK_SAMPLES:
        return visitor->sample ? visit_sample : NULL;
    case CHUNK_ACTIVITIES:
        return visitor->activity ? visit_activity : NULL;
    case CHUNK_WAITS:
        return visitor->wait ? visit_wait : NULL;
    case CHUNK_CPU_ACTIVITIES:
        return visitor->cpu_activity ? visit_cpu_activity : NULL;
    case CHUNK_GAPS:
        return visitor->gap ? visit_gap : NULL;
    case CHUNK_REMARKS:
        return visitor->remark ? visit_remark : NULL;
    case CHUNK_BLOCKS:
        return visitor->block ? visit_block : NULL;
    case CHUNK_STEALS:
        return visitor->steal ? visit_steal : NULL;
    case CHUNK_EXTRA_SAMPLES:
        return visitor->extra_sample ? visit_extra_sample : NULL;
    case CHUNK_TRACED:
        return visitor->traced ? visit_traced : NULL;
    default:
        return NULL;
    }
}

bool events_are_wanted(const struct rec_visitor *visitor, uint32_t type)
{
    return function_for(visitor, type) || (type == CHUNK_SCHED_EVENTS && visitor->event);
}

bool events_visit(const struct definitions *definitions, enum chunk_type type, struct cursor in,
                  const struct rec_visitor *visitor, void *context)
{
    struct decoder decoder = {.visitor = visitor,
                              .context = context,
                              .thread_count = definitions_count(definitions, CHUNK_THREADS),
                              .stack_count = definitions_count(definitions, CHUNK_STACKS)};
    if (type == CHUNK_SCHED_EVENTS)
        return visit_sched_events(&decoder, in);
    visit_function *visit = function_for(visitor, type);
    bool good = true;
    while (visit && has_more(&in)) {
        struct cursor record = get_record(&in);
        visit(&decoder, &record);
        good &= !record.bad;
    }
    return good && !in.bad;
}
