#include "export/rec_copy.h"

#include <errno.h>

#include "analysis/activities.h"
#include "base/array.h"
#include "base/error.h"
#include "export/rec_cast.h"
#include "export/rec_numbers.h"
#include "recording/event_batch.h"

enum {
    /* The writer holds what it is given until a flush. */
    EVENTS_PER_FLUSH = 1 << 18
};

struct rec_copy {
    int fd;
    uint32_t extra_hz;
    struct rec_writer *writer;
    struct health health;
    uint64_t events;
    GError *problem;
};

struct copying {
    struct rec_copy *copy;
    struct rec_writer *writer;
    const struct view *view;
    struct rec_numbers *numbers;
    const struct rec_cast *cast;
    GHashTable *before; /* by CPU, the last event before the range that said who has it */
    bool starts_untraced;
};

struct rec_copy *rec_copy_new(int fd, uint32_t extra_hz)
{
    struct rec_copy *copy = g_new(struct rec_copy, 1);
    *copy = (struct rec_copy){.fd = fd, .extra_hz = extra_hz};
    return copy;
}

void rec_copy_free(struct rec_copy *copy)
{
    if (!copy)
        return;
    rec_writer_free(copy->writer);
    g_clear_error(&copy->problem);
    g_free(copy);
}

static void flush(struct rec_copy *copy, uint64_t until_ns)
{
    rec_writer_flush(copy->writer, until_ns, &copy->health, copy->problem ? NULL : &copy->problem);
}

/* False if nothing is left of it. */
static bool cut_span(const struct view *view, uint64_t *start_ns, uint64_t *end_ns)
{
    bool overlaps = view_overlaps(view, *start_ns, *end_ns);
    *start_ns = MAX(*start_ns, view->since_ns);
    *end_ns = MIN(*end_ns, view->until_ns);
    return overlaps;
}

static void copy_sample(void *context, const struct rec_sample *old)
{
    struct copying *copying = context;
    if (!copying->cast->sampled[old->thread] || !view_has_time(copying->view, old->time_ns))
        return;
    struct rec_sample sample = *old;
    sample.thread = rec_numbers_thread(copying->numbers, old->thread);
    sample.stack = rec_numbers_stack(copying->numbers, old->stack);
    rec_writer_sample(copying->writer, &sample);
}

static struct rec_holder *copy_holders(struct copying *copying, const struct rec_holder *old,
                                       uint32_t count)
{
    struct rec_holder *holders = g_memdup2(old, count * sizeof(*old));
    for (uint32_t i = 0; i < count; i++)
        holders[i].thread = rec_numbers_thread(copying->numbers, old[i].thread);
    return holders;
}

static void copy_activity(void *context, const struct rec_activity *part)
{
    struct copying *copying = context;
    g_autofree struct rec_holder *holders =
        copy_holders(copying, part->holders, part->holder_count);
    struct rec_activity activity = *part;
    activity.holders = holders;
    activity.thread = rec_numbers_thread(copying->numbers, part->thread);
    if (part->state_since_ns > part->end_ns)
        activity.state = REC_UNKNOWN;
    rec_writer_activity(copying->writer, &activity);
}

static void copy_wait(void *context, const struct rec_wait *old)
{
    struct copying *copying = context;
    if (!copying->cast->followed[old->thread] || !view_has_wait(copying->view, old))
        return;
    g_autofree struct rec_holder *holders = copy_holders(copying, old->holders, old->holder_count);
    struct rec_wait wait = *old;
    wait.holders = holders;
    wait.thread = rec_numbers_thread(copying->numbers, old->thread);
    rec_writer_wait(copying->writer, &wait);
}

static void copy_block(void *context, const struct rec_block *old)
{
    struct copying *copying = context;
    struct rec_block block = *old;
    if (!copying->cast->followed[old->thread] ||
        !(old->weight_ns ? view_has_time(copying->view, old->end_ns)
                         : cut_span(copying->view, &block.from_ns, &block.end_ns)))
        return;
    /* One that outlasts the range keeps its end, to be reported whole, unless more may follow. */
    const struct view *view = copying->view;
    if (!view->cut_short && view->until_ns <= recording_end_ns(view->recording))
        block.end_ns = old->end_ns;
    else if (!old->weight_ns)
        block.end_ns = CLAMP(recording_end_ns(view->recording), block.from_ns, block.end_ns);
    block.ongoing |= block.end_ns < old->end_ns;
    block.thread = rec_numbers_thread(copying->numbers, old->thread);
    block.stack = rec_numbers_stack(copying->numbers, old->stack);
    block.waker_thread = rec_numbers_thread(copying->numbers, old->waker_thread);
    block.waker_stack = rec_numbers_stack(copying->numbers, old->waker_stack);
    rec_writer_block(copying->writer, &block);
}

static void copy_cpu_activity(void *context, const struct rec_cpu_activity *old)
{
    struct copying *copying = context;
    const struct view *view = copying->view;
    struct rec_cpu_activity activity = *old;
    if (!cut_span(view, &activity.start_ns, &activity.end_ns))
        return;
    activity.busy_ns = view_prorate(view, old->start_ns, old->end_ns, old->busy_ns);
    activity.outside_ns = view_prorate(view, old->start_ns, old->end_ns, old->outside_ns);
    activity.idle_ns = view_prorate(view, old->start_ns, old->end_ns, old->idle_ns);
    activity.unknown_ns = view_prorate(view, old->start_ns, old->end_ns, old->unknown_ns);
    activity.switches = view_prorate(view, old->start_ns, old->end_ns, old->switches);
    rec_writer_cpu_activity(copying->writer, &activity);
}

static void copy_steal(void *context, const struct rec_steal *old)
{
    struct copying *copying = context;
    struct rec_steal steal = *old;
    steal.ns = view_prorate(copying->view, old->start_ns, old->end_ns, old->ns);
    if (cut_span(copying->view, &steal.start_ns, &steal.end_ns))
        rec_writer_steal(copying->writer, &steal);
}

static void copy_gap(void *context, const struct rec_gap *gap)
{
    struct copying *copying = context;
    if (view_overlaps(copying->view, gap->start_ns, gap->end_ns))
        rec_writer_gap(copying->writer, gap);
}

static void copy_remark(void *context, const struct rec_remark *remark)
{
    struct copying *copying = context;
    if (view_has_process(copying->view, remark->thread))
        rec_writer_remark(copying->writer,
                          &(struct rec_remark){rec_numbers_thread(copying->numbers, remark->thread),
                                               remark->text});
}

static void write_event(struct copying *copying, struct rec_event event)
{
    event.thread = rec_numbers_thread(copying->numbers, event.thread);
    rec_writer_event(copying->writer, &event);
    if (++copying->copy->events % EVENTS_PER_FLUSH == 0)
        flush(copying->copy, 0);
}

/* A range that starts among the events starts with who had each CPU. */
static void write_currents(struct copying *copying)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, copying->before);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);
         g_hash_table_iter_remove(&each)) {
        struct rec_event event = *(struct rec_event *)value;
        event.time_ns = copying->view->since_ns;
        event.left_in = REC_UNKNOWN;
        if (event.kind == REC_EVENT_SWITCH)
            event.kind = REC_EVENT_CURRENT;
        write_event(copying, event);
    }
}

static void copy_event(void *context, const struct rec_event *event)
{
    struct copying *copying = context;
    uint64_t time = event->time_ns >> EVENT_TIME_SHIFT;
    if (time < copying->view->since_ns >> EVENT_TIME_SHIFT) {
        if (!copying->starts_untraced &&
            (event->kind == REC_EVENT_SWITCH || event->kind >= REC_EVENT_CURRENT))
            g_hash_table_insert(copying->before, GUINT_TO_POINTER(event->cpu),
                                g_memdup2(event, sizeof(*event)));
    } else if (time < copying->view->until_ns >> EVENT_TIME_SHIFT) {
        if (g_hash_table_size(copying->before))
            write_currents(copying);
        write_event(copying, *event);
    }
}

static void copy_recorded_events(struct copying *copying)
{
    g_autoptr(GArray) spans = view_traced(copying->view);
    array_each (struct rec_traced, span, spans)
        rec_writer_traced(copying->writer, span);
    if (!spans->len)
        return;
    copying->starts_untraced =
        g_array_index(spans, struct rec_traced, 0).start_ns > copying->view->since_ns;
    recording_visit(copying->view->recording, &(struct rec_visitor){.event = copy_event}, copying);
}

/* A batch can be ahead of its window's last flush, and a damaged window can lack its threads. */
static bool is_backed(const struct event_batch *batch, const struct recording *window)
{
    if (batch->window_ns != recording_header(window)->start_ns ||
        batch->end_ns > recording_end_ns(window))
        return false;
    for (uint32_t i = 0; i <= batch->thread_count; i++)
        if (batch->threads[i] > recording_thread_count(window))
            return false;
    return true;
}

static void copy_batch(struct copying *copying, const struct event_batch *batch)
{
    struct rec_traced span = {batch->start_ns, batch->end_ns};
    if (!cut_span(copying->view, &span.start_ns, &span.end_ns) ||
        !is_backed(batch, copying->view->recording))
        return;
    rec_writer_traced(copying->writer, &span);
    struct event_cursor cursor = event_batch_read(batch);
    for (struct rec_event event; event_cursor_next(&cursor, &event);) {
        event.thread = batch->threads[event.thread];
        copy_event(copying, &event);
    }
}

static void copy_records(struct rec_copy *copy, const struct view *view, const GPtrArray *batches)
{
    g_auto(rec_numbers_t) numbers = rec_numbers_of(view, copy->writer);
    g_auto(rec_cast_t) cast = rec_cast_of(view);
    g_autoptr(GHashTable) before = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct copying copying = {copy, copy->writer, view, &numbers, &cast, before, false};
    /* One with no record in the range can still be the parent of another. */
    for (uint32_t thread = 1; view->selected && thread <= recording_thread_count(view->recording);
         thread++)
        if (view->selected[thread])
            rec_numbers_thread(&numbers, thread);

    const struct rec_visitor visitor = {
        .sample = copy->extra_hz ? NULL : copy_sample,
        .extra_sample = copy->extra_hz ? copy_sample : NULL,
        .wait = copy_wait,
        .block = copy_block,
        .cpu_activity = copy_cpu_activity,
        .steal = copy_steal,
        .gap = copy_gap,
        .remark = copy_remark,
    };
    recording_visit(view->recording, &visitor, &copying);
    struct view followed = *view;
    followed.selected = cast.followed;
    view_visit_activities(&followed, copy_activity, &copying);

    copy_recorded_events(&copying);
    for (unsigned i = 0; batches && i < batches->len; i++)
        copy_batch(&copying, event_batch_of(batches->pdata[i]));
    write_currents(&copying);
}

void rec_copy_add(struct rec_copy *copy, const struct view *view, const GPtrArray *batches)
{
    struct range covered = view_covered(view);
    if (covered.since_ns >= covered.until_ns)
        return;
    struct rec_header header = *recording_header(view->recording);
    header.start_ns = MAX(header.start_ns, view->since_ns);
    header.hz = copy->extra_hz ?: header.hz;
    header.partial |= view->selected != NULL;
    if (!copy->writer)
        copy->writer = rec_writer_new(copy->fd, &header);
    copy_records(copy, view, batches);

    g_autoptr(GArray) flushes = view_flushes(view);
    array_each (struct rec_flush, old, flushes) {
        health_add(&copy->health, &old->health);
        rec_writer_skip(copy->writer, old->since_ns);
        flush(copy, old->until_ns);
    }
}

bool rec_copy_finish(struct rec_copy *copy, GError **error)
{
    if (!copy->writer)
        return fail(error, ENODATA, "there is nothing to save, since no time was recorded");
    if (copy->problem)
        return fail(error, copy->problem->code, "%s", copy->problem->message);
    g_autoptr(recording_t) recording = recording_open(copy->fd, "the new recording", error);
    return recording && recording_seal(recording, error);
}
