/* Which functions changed between the sides of a diff by more than noise. docs/diff.md has how. */
#pragma once

#include "analysis/diff.h"

enum verdict {
    VERDICT_COSTLIER,
    VERDICT_CHEAPER,
    VERDICT_NOISE
};

struct change {
    const char *name; /* valid as long as the diff */
    enum verdict verdict;
    bool with_callees; /* ns is its total, and not its own time */
    bool untested;     /* it is the host's doing, in a diff of some threads */
    uint64_t ns[SIDES];
    double share[SIDES];
    double rate[SIDES]; /* CPU-seconds per second */
    double z;           /* in standard deviations of the noise */
};

/* One for each function, by verdict and then by the change of share. Both sides need samples. */
GArray *diff_changes(const struct diff *diff);

const char *verdict_name(enum verdict verdict);
