/* Tells the user what a report rests on: the time that it covers, and what is missing from it. */
#pragma once

#include "analysis/caveats.h"

/* All zeros is empty. */
struct coverage {
    /* Set by the caller. */
    bool wants_events;
    uint32_t extra_hz;       /* if the samples are the second clock's */
    struct caveats *caveats; /* if set, gets a copy of what is said to be amiss */

    unsigned views;
    struct range hull, longest_gap, events_hull;
    uint64_t covered_ns, missing_ns, untraced_ns, events_ns;
    int64_t counted_ns;  /* the wall clock up to which time is counted */
    const char *boot_id; /* of the latest view, as is the offset */
    int64_t realtime_offset_ns;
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
