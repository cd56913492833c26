#include "profctl/coverage.h"

#include <inttypes.h>

#include "analysis/labels.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"
#include "base/wall_time.h"
#include "profctl/command.h"

/* Each window reads the wall clock afresh, so adjacent ones can seem slightly apart. */
#define SEAM_NS (5 * NS_PER_MS)

enum {
    HOSTS_NAMED = 5
};

struct remarking {
    struct coverage *coverage;
    const struct view *view;
};

void coverage_clear(struct coverage *coverage)
{
    g_clear_pointer(&coverage->remarks_said, g_hash_table_unref);
    g_clear_pointer(&coverage->hosts, g_ptr_array_unref);
}

G_GNUC_PRINTF(2, 3) static void warn(const struct coverage *coverage, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    say("%s", text);
    if (coverage->caveats)
        g_ptr_array_add(coverage->caveats->notes, g_steal_pointer(&text));
}

static void add_gap(struct coverage *coverage, struct range gap)
{
    coverage->missing_ns += gap.until_ns - gap.since_ns;
    if (gap.until_ns - gap.since_ns >
        coverage->longest_gap.until_ns - coverage->longest_gap.since_ns)
        coverage->longest_gap = gap;
    if (coverage->caveats)
        g_array_append_val(coverage->caveats->gaps, gap);
}

static void add_time(struct coverage *coverage, struct range covered)
{
    int64_t since_ns = coverage->counted_ns ?: covered.since_ns;
    if (covered.since_ns - SEAM_NS >= since_ns) {
        add_gap(coverage, (struct range){since_ns, covered.since_ns});
        since_ns = covered.since_ns;
    }
    coverage->counted_ns = MAX(covered.until_ns, since_ns);
    coverage->covered_ns += coverage->counted_ns - since_ns;
    range_extend(&coverage->hull, covered);
}

/* The times that come twice on one host have passed twice, unlike those that two hosts share. */
static void follow_clock(struct coverage *coverage, const struct rec_header *header)
{
    const char *boot_id = g_intern_string(header->boot_id ?: "");
    int64_t back_ns = coverage->realtime_offset_ns - header->realtime_offset_ns;
    if (coverage->hosts->len == 1 && boot_id == coverage->boot_id && back_ns > SEAM_NS) {
        g_autofree char *step = format_duration(back_ns);
        g_autofree char *time =
            format_time_local((int64_t)header->start_ns + header->realtime_offset_ns);
        warn(coverage, "the clock was set back by %s, to %s, so those times come twice", step,
             time);
        coverage->counted_ns = 0;
    }
    coverage->boot_id = boot_id;
    coverage->realtime_offset_ns = header->realtime_offset_ns;
}

static void add_events(struct coverage *coverage, const struct view *view)
{
    g_autoptr(GArray) spans = view_traced(view);
    array_each (struct rec_traced, span, spans) {
        coverage->events_ns += span->end_ns - span->start_ns;
        range_extend(&coverage->events_hull, (struct range){view_wall_clock(view, span->start_ns),
                                                            view_wall_clock(view, span->end_ns)});
    }
}

void coverage_add(struct coverage *coverage, const struct view *view)
{
    const struct rec_header *header = recording_header(view->recording);
    if (!coverage->hosts)
        coverage->hosts = g_ptr_array_new();
    const char *host = g_intern_string(header->host ?: "?");
    if (!g_ptr_array_find(coverage->hosts, host, NULL))
        g_ptr_array_add(coverage->hosts, (void *)host);
    follow_clock(coverage, header);

    g_autoptr(GArray) flushes = view_flushes(view);
    array_each (struct rec_flush, flush, flushes) {
        add_time(coverage, (struct range){view_wall_clock(view, flush->since_ns),
                                          view_wall_clock(view, flush->until_ns)});
        if (!header->sched)
            coverage->untraced_ns += flush->until_ns - flush->since_ns;
        health_add(&coverage->health, &flush->health);
    }
    if (!flushes->len)
        add_time(coverage, view_covered(view));
    if (coverage->wants_events)
        add_events(coverage, view);

    coverage->rates_differ |= coverage->views && coverage->hz != header->hz;
    coverage->hz = header->hz;
    coverage->views++;
    if (recording_damage(view->recording))
        warn(coverage, "%s", recording_damage(view->recording));
}

static void say_remark(void *context, const struct rec_remark *remark)
{
    const struct remarking *remarking = context;
    const struct rec_thread *thread = recording_thread(remarking->view->recording, remark->thread);
    const char *name = label_name(thread->process_name);
    if (view_has_process(remarking->view, remark->thread) &&
        g_hash_table_add(remarking->coverage->remarks_said,
                         g_strconcat(name, "\n", remark->text, NULL)))
        warn(remarking->coverage, "%s (pid %u): %s", name, thread->pid, remark->text);
}

void coverage_say_remarks(struct coverage *coverage, const struct view *view)
{
    if (!coverage->remarks_said)
        coverage->remarks_said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    recording_visit(view->recording, &(struct rec_visitor){.remark = say_remark},
                    &(struct remarking){coverage, view});
}

static void say_of_samples(const struct coverage *coverage)
{
    if (coverage->rates_differ)
        warn(coverage, "the sampling rate changed in this range; counts are scaled to %u Hz",
             coverage->hz);
    uint64_t lost = coverage->extra_hz ? coverage->health.count[HEALTH_EXTRA_SAMPLES_LOST]
                                       : health_samples_lost(&coverage->health);
    if (lost)
        warn(coverage,
             "profd lost %" PRIu64 " of its samples in or near this range; the meta files and "
             "'profctl status' give the causes",
             lost);
}

static void say_of_scheduling(const struct coverage *coverage)
{
    g_autofree char *untraced = format_duration(coverage->untraced_ns);
    uint64_t shed = coverage->health.count[HEALTH_SCHED_LOST_SHED];
    if (coverage->untraced_ns)
        warn(coverage, "the scheduler was not traced for %s of this range; %s", untraced,
             shed ? "profd shed that to stay within its budgets"
                  : "see the key 'sched' in profd(8)");
    uint64_t lost = health_sched_lost(&coverage->health) - shed;
    if (lost)
        warn(coverage,
             "profd lost %" PRIu64 " of its scheduler events in or near this range; the time that "
             "those hide is shown as unknown",
             lost);
}

static void say_of_shedding(const struct coverage *coverage, enum health_counter step,
                            const char *what)
{
    if (coverage->health.count[step])
        warn(coverage,
             "to stay within its budgets, profd kept %s for %" PRIu64 " s in or near this range",
             what, coverage->health.count[step]);
}

static void say_of_hosts(const GPtrArray *hosts)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (unsigned i = 0; i < MIN(hosts->len, HOSTS_NAMED); i++)
        g_string_append_printf(names, "%s%s", i ? ", " : "", (char *)hosts->pdata[i]);
    say("merged %u hosts: %s%s", hosts->len, names->str,
        hosts->len > HOSTS_NAMED ? " and more" : "");
}

static void say_of_events(const struct coverage *coverage)
{
    g_autofree char *length = format_duration(coverage->events_ns);
    g_autofree char *hull = range_describe(coverage->events_hull);
    if (!coverage->events_ns)
        say("no scheduler events are kept of this range; only the last moments, incidents and "
            "'profctl record' have them");
    else if (coverage->events_ns + SEAM_NS < coverage->covered_ns)
        say("scheduler events are kept for %s of that, within %s", length, hull);
}

void coverage_say(const struct coverage *coverage, bool of_samples)
{
    uint64_t hull_ns = (uint64_t)coverage->hull.until_ns - (uint64_t)coverage->hull.since_ns;
    g_autofree char *hull = range_describe(coverage->hull);
    g_autofree char *length = format_duration(hull_ns);
    g_autofree char *resolution = of_samples ? g_strdup_printf("sampled at %u Hz", coverage->hz)
                                             : g_strdup("at a resolution of 1 s");
    say("covered %s (%s), %s", hull, length, resolution);
    if (coverage->missing_ns) {
        g_autofree char *missing = format_duration(coverage->missing_ns);
        g_autofree char *gap = range_describe(coverage->longest_gap);
        warn(coverage, "there is no data for %s in between; the longest gap is from %s", missing,
             gap);
    }
    if (coverage->hosts->len > 1)
        say_of_hosts(coverage->hosts);
    if (coverage->wants_events)
        say_of_events(coverage);
    say_of_shedding(coverage, HEALTH_SHED_INLINES, "no inlined frames or lines");
    say_of_shedding(coverage, HEALTH_SHED_BLOCKED_STACKS, "no blocked stacks");
    say_of_shedding(coverage, HEALTH_SHED_SAMPLES, "only some CPU samples, and scaled those up,");
    if (of_samples)
        say_of_samples(coverage);
    if (!of_samples || coverage->wants_events)
        say_of_scheduling(coverage);
}
