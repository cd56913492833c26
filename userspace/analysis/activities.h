/* Threads' activities, cut to a view's range. */
#pragma once

#include "analysis/view.h"

/*
 * Visits the part of each selected activity that lies in the range. Where the range cuts one, the
 * blocks and waits whose times are known go to the side they were on, and the rest is spread
 * evenly.
 */
void view_visit_activities(const struct view *view,
                           void (*visit)(void *context, const struct rec_activity *part),
                           void *context);

/* How much of a span lies both in the view's range and in its recording. */
uint64_t view_overlap_ns(const struct view *view, uint64_t start_ns, uint64_t end_ns);

/*
 * By thread definition, a number that all definitions of one thread share. It is from 1 to
 * recording_thread_count(). The caller frees the array.
 */
uint32_t *view_thread_identities(const struct view *view);
