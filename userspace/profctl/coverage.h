/* Tells the user what a report rests on: the time that it covers, and what is missing from it. */
#pragma once

#include "analysis/view.h"

/* All zeros is empty. */
struct coverage {
    /* Set by the caller. */
    bool wants_events;
    uint32_t extra_hz; /* if the samples are the second clock's */

    unsigned views;
    struct range hull, longest_gap, events_hull;
    uint64_t covered_ns, untraced_ns, events_ns;
    GPtrArray *hosts;
    uint32_t hz; /* the latest */
    bool rates_differ;
    struct health health;
    GHashTable *remarks_said;
};

void coverage_clear(struct coverage *coverage);

/* After the view has been read, oldest first. Says at once what was damaged. */
void coverage_add(struct coverage *coverage, const struct view *view);
/* Says what the recording remarks on the selected processes' stacks, once for each program. */
void coverage_say_remarks(struct coverage *coverage, const struct view *view);
void coverage_say(const struct coverage *coverage, bool of_samples);
