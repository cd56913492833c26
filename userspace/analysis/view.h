/*
 * The part of one recording that a report is about. Every analysis is fed views, oldest first, and
 * keeps no pointer into their recordings.
 */
#pragma once

#include "base/intern.h"
#include "recording/reader.h"

/* Wall-clock nanoseconds, from since_ns up to but without until_ns. */
struct range {
    int64_t since_ns, until_ns;
};

#define RANGE_ALL ((struct range){INT64_MIN, INT64_MAX})

/* Widens hull to take in more. A hull of zeros is empty. */
void range_extend(struct range *hull, struct range more);
/* "SINCE to UNTIL", in local time. The caller frees it. */
char *range_describe(struct range range);

struct view {
    struct recording *recording;
    uint64_t since_ns, until_ns; /* on the recording's clock */
    bool cut_short;              /* another view goes on at until_ns, with the same records */
    const bool *selected;        /* by thread number; NULL selects all */
};

/* Of every thread. */
struct view view_of(struct recording *recording, struct range range);

static inline bool view_has_thread(const struct view *view, uint32_t thread)
{
    return !view->selected || view->selected[thread];
}

bool view_has_any_thread(const struct view *view);
/* Whether it has any thread of this one's process. */
bool view_has_process(const struct view *view, uint32_t thread);

static inline bool view_has_time(const struct view *view, uint64_t time_ns)
{
    return time_ns >= view->since_ns && time_ns < view->until_ns;
}

static inline bool view_overlaps(const struct view *view, uint64_t start_ns, uint64_t end_ns)
{
    return start_ns < view->until_ns && (end_ns > view->since_ns || start_ns >= view->since_ns);
}

/* A wait is reported whole, and by one view only. */
static inline bool view_has_wait(const struct view *view, const struct rec_wait *wait)
{
    return view_overlaps(view, wait->start_ns, wait->end_ns) &&
           (!view->cut_short || wait->end_ns <= view->until_ns);
}

static inline int64_t view_wall_clock(const struct view *view, uint64_t time_ns)
{
    return (int64_t)(time_ns + (uint64_t)recording_header(view->recording)->realtime_offset_ns);
}

/* What the recording has of the view's range. It has nothing unless since_ns < until_ns. */
struct range view_covered(const struct view *view);

/* The view's flushes, cut to its range (struct rec_flush). The caller frees it. */
GArray *view_flushes(const struct view *view);
/* The times of which it has every scheduler event, in order (struct rec_traced). Likewise. */
GArray *view_traced(const struct view *view);

/* recording_summaries(), if the view has only some threads but the time of all their samples. */
GPtrArray *view_summaries(const struct view *view);

/* The view's share of an amount spread evenly over a span. Adjacent views' shares add up. */
uint64_t view_prorate(const struct view *view, uint64_t start_ns, uint64_t end_ns, uint64_t amount);

/* Numbers the view's boot in a table of INTERN_ANY_SIZE. Ids and start times hold for one boot. */
uint32_t view_boot(const struct view *view, struct intern *boots);
