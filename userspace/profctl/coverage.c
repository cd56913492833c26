#include "profctl/coverage.h"

#include <inttypes.h>

#include "analysis/labels.h"
#include "base/clock.h"
#include "base/units.h"
#include "base/wall_time.h"
#include "profctl/command.h"

/* Each window reads the wall clock afresh, so adjacent ones can seem slightly apart. */
#define SEAM_NS (5 * NS_PER_MS)

struct remarking {
    struct coverage *coverage;
    const struct view *view;
};

void coverage_clear(struct coverage *coverage)
{
    g_clear_pointer(&coverage->remarks_said, g_hash_table_unref);
}

void coverage_add(struct coverage *coverage, const struct view *view)
{
    const struct rec_header *header = recording_header(view->recording);
    struct range covered = view_covered(view);
    if (!header->sched)
        coverage->untraced_ns += covered.until_ns - covered.since_ns;
    int64_t new_since_ns = covered.since_ns;
    if (coverage->views && new_since_ns - SEAM_NS < coverage->hull.until_ns)
        new_since_ns = coverage->hull.until_ns;
    coverage->covered_ns += MAX(covered.until_ns, new_since_ns) - new_since_ns;
    range_extend(&coverage->hull, covered);

    coverage->rates_differ |= coverage->views && coverage->hz != header->hz;
    coverage->hz = header->hz;
    coverage->views++;
    health_add(&coverage->health, recording_health(view->recording));
    if (recording_damage(view->recording))
        say("%s", recording_damage(view->recording));
}

static bool has_process(const struct view *view, const struct rec_thread *process)
{
    for (uint32_t number = 1; number <= recording_thread_count(view->recording); number++) {
        const struct rec_thread *thread = recording_thread(view->recording, number);
        if (thread->pid == process->pid && thread->process_start_ns == process->process_start_ns &&
            view_has_thread(view, number))
            return true;
    }
    return false;
}

static void say_remark(void *context, const struct rec_remark *remark)
{
    const struct remarking *remarking = context;
    const struct rec_thread *thread = recording_thread(remarking->view->recording, remark->thread);
    const char *name = label_name(thread->process_name);
    if (has_process(remarking->view, thread) &&
        g_hash_table_add(remarking->coverage->remarks_said,
                         g_strconcat(name, "\n", remark->text, NULL)))
        say("%s (pid %u): %s", name, thread->pid, remark->text);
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
        say("the sampling rate changed in this range; counts are scaled to %u Hz", coverage->hz);
    uint64_t lost = health_samples_lost(&coverage->health);
    if (lost)
        say("the windows of this range lost %" PRIu64
            " of their samples; the meta files and 'profctl status' give the causes",
            lost);
}

static void say_of_scheduling(const struct coverage *coverage)
{
    g_autofree char *untraced = format_duration(coverage->untraced_ns);
    if (coverage->untraced_ns)
        say("the scheduler was not traced for %s of this range; see the key 'sched' in profd(8)",
            untraced);
    uint64_t lost = health_sched_lost(&coverage->health);
    if (lost)
        say("the windows of this range lost %" PRIu64
            " of their scheduler events; the time that those hide is shown as unknown",
            lost);
}

void coverage_say(const struct coverage *coverage, bool of_samples)
{
    uint64_t hull_ns = (uint64_t)coverage->hull.until_ns - (uint64_t)coverage->hull.since_ns;
    g_autofree char *since = format_time_local(coverage->hull.since_ns);
    g_autofree char *until = format_time_local(coverage->hull.until_ns);
    g_autofree char *length = format_duration(hull_ns);
    g_autofree char *resolution = of_samples ? g_strdup_printf("sampled at %u Hz", coverage->hz)
                                             : g_strdup("at a resolution of 1 s");
    say("covered %s to %s (%s), %s", since, until, length, resolution);
    if (coverage->covered_ns < hull_ns) {
        g_autofree char *missing = format_duration(hull_ns - coverage->covered_ns);
        say("there is no data for %s in between", missing);
    }
    if (of_samples)
        say_of_samples(coverage);
    else
        say_of_scheduling(coverage);
}
