#include "profctl/diff_base.h"

#include <errno.h>

#include "base/clock.h"
#include "base/error.h"

void diff_base_clear(struct diff_base *base)
{
    g_free(base->since);
    g_free(base->until);
    g_free(base->at);
    g_strfreev(base->pid_words);
    g_strfreev(base->from);
    g_clear_pointer(&base->pids, g_array_unref);
}

void diff_base_add_options(struct diff_base *base, GOptionContext *context)
{
    const GOptionEntry entries[] = {
        OPTION_TEXT("base-since", 0, &base->since, "Compare with the time from then on", "TIME"),
        OPTION_TEXT("base-until", 0, &base->until, "Compare with the time up to then", "TIME"),
        OPTION_TEXT("base-at", 0, &base->at, "Compare with the minute around this time", "TIME"),
        OPTION_LIST("base-pid", 0, &base->pid_words, "Compare with this process", "PID"),
        OPTION_LIST("base-from", 0, &base->from, "Compare with these recordings", "FILE|DIR"),
        {0},
    };
    g_option_context_add_main_entries(context, entries, NULL);
}

bool diff_base_parse(struct diff_base *base, GError **error)
{
    if (!base->since && !base->until && !base->at && !base->pid_words && !base->from)
        return fail(error, EINVAL,
                    "say what to compare with: --base-since, --base-until, --base-at, --base-pid "
                    "or --base-from");
    if (base->at && (base->since || base->until))
        return fail(error, EINVAL, "give only one of --base-since and --base-until, or --base-at");
    base->range = RANGE_ALL;
    return parse_ids("--base-pid", base->pid_words, &base->pids, error) &&
           parse_range("--base-", base->since, base->until, base->at, &base->range, error);
}

static struct range range_of(const struct diff_base *base, const struct query *current)
{
    struct range range = base->range;
    if (!base->since && !base->until && !base->at)
        return base->from ? RANGE_ALL : current->range;
    /* An open end stops where the other side starts; an open start makes the two equally long. */
    if (base->since && !base->until && !base->from && range.since_ns < current->range.since_ns)
        range.until_ns = current->range.since_ns;
    if (base->until && !base->since && !base->from && current->range.since_ns != INT64_MIN)
        range.since_ns = range.until_ns - (current->covered.until_ns - current->covered.since_ns);
    return range;
}

struct query diff_base_query(const struct diff_base *base, const struct query *current)
{
    struct query query = *current;
    query.range = range_of(base, current);
    query.duration_ns = query.hz = 0;
    query.from = base->from ?: current->from;
    if (base->pid_words)
        query.selection.pids = base->pids;
    return query;
}
