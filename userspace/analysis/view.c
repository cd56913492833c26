#include "analysis/view.h"

#include <string.h>

#include "base/array.h"
#include "base/wall_time.h"

void range_extend(struct range *hull, struct range more)
{
    if (!hull->since_ns && !hull->until_ns)
        *hull = more;
    hull->since_ns = MIN(hull->since_ns, more.since_ns);
    hull->until_ns = MAX(hull->until_ns, more.until_ns);
}

char *range_describe(struct range range)
{
    g_autofree char *since = format_time_local(range.since_ns);
    g_autofree char *until = format_time_local(range.until_ns);
    return g_strconcat(since, " to ", until, NULL);
}

static uint64_t recording_clock(struct recording *recording, int64_t wall_ns)
{
    __int128 time_ns = (__int128)wall_ns - recording_header(recording)->realtime_offset_ns;
    return time_ns < 0 ? 0 : (uint64_t)time_ns;
}

struct view view_of(struct recording *recording, struct range range)
{
    return (struct view){
        .recording = recording,
        .since_ns = recording_clock(recording, range.since_ns),
        .until_ns = recording_clock(recording, range.until_ns),
    };
}

bool view_has_any_thread(const struct view *view)
{
    return !view->selected ||
           memchr(view->selected + 1, true, recording_thread_count(view->recording));
}

bool view_has_process(const struct view *view, uint32_t thread)
{
    const struct rec_thread *process = recording_thread(view->recording, thread);
    for (uint32_t number = 1; number <= recording_thread_count(view->recording); number++) {
        const struct rec_thread *other = recording_thread(view->recording, number);
        if (other->pid == process->pid && other->process_start_ns == process->process_start_ns &&
            view_has_thread(view, number))
            return true;
    }
    return false;
}

struct range view_covered(const struct view *view)
{
    uint64_t start_ns = recording_header(view->recording)->start_ns;
    uint64_t end_ns = recording_end_ns(view->recording);
    start_ns = MAX(start_ns, view->since_ns);
    end_ns = MIN(end_ns, view->until_ns);
    return (struct range){view_wall_clock(view, start_ns),
                          view_wall_clock(view, MAX(start_ns, end_ns))};
}

GArray *view_flushes(const struct view *view)
{
    GArray *flushes = recording_flushes(view->recording);
    unsigned kept = 0;
    array_each (struct rec_flush, flush, flushes) {
        if (!view_overlaps(view, flush->since_ns, flush->until_ns))
            continue;
        flush->since_ns = MAX(flush->since_ns, view->since_ns);
        flush->until_ns = MIN(flush->until_ns, view->until_ns);
        g_array_index(flushes, struct rec_flush, kept++) = *flush;
    }
    return g_array_set_size(flushes, kept);
}

struct tracing {
    const struct view *view;
    GArray *spans;
};

static void add_traced(void *context, const struct rec_traced *traced)
{
    const struct tracing *tracing = context;
    GArray *spans = tracing->spans;
    struct rec_traced span = {MAX(traced->start_ns, tracing->view->since_ns),
                              MIN(traced->end_ns, tracing->view->until_ns)};
    if (span.start_ns >= span.end_ns)
        return;
    struct rec_traced *last =
        spans->len ? &g_array_index(spans, struct rec_traced, spans->len - 1) : NULL;
    if (last && last->end_ns >= span.start_ns)
        last->end_ns = MAX(last->end_ns, span.end_ns);
    else
        g_array_append_val(spans, span);
}

GArray *view_traced(const struct view *view)
{
    struct tracing tracing = {view, array_of(struct rec_traced)};
    recording_visit(view->recording, &(struct rec_visitor){.traced = add_traced}, &tracing);
    return tracing.spans;
}

GPtrArray *view_summaries(const struct view *view)
{
    g_autoptr(GPtrArray) summaries =
        view->selected ? recording_summaries(view->recording, view->selected) : NULL;
    for (unsigned i = 0; summaries && i < summaries->len; i++) {
        const struct rec_summary *summary = summaries->pdata[i];
        if (!view_has_time(view, summary->first_ns) || !view_has_time(view, summary->last_ns))
            return NULL;
    }
    return g_steal_pointer(&summaries);
}

static uint64_t share_before(uint64_t time_ns, uint64_t start_ns, uint64_t end_ns, uint64_t amount)
{
    if (time_ns <= start_ns)
        return 0;
    if (time_ns >= end_ns)
        return amount;
    uint64_t span = end_ns - start_ns;
    return (uint64_t)(((unsigned __int128)amount * (time_ns - start_ns) + span / 2) / span);
}

uint64_t view_prorate(const struct view *view, uint64_t start_ns, uint64_t end_ns, uint64_t amount)
{
    return share_before(view->until_ns, start_ns, end_ns, amount) -
           share_before(view->since_ns, start_ns, end_ns, amount);
}

uint32_t view_boot(const struct view *view, struct intern *boots)
{
    const char *boot_id = recording_header(view->recording)->boot_id ?: "";
    return intern_add_sized(boots, boot_id, strlen(boot_id) + 1);
}
