/* Two CPU profiles in one call tree, under names that compare. Its first level is processes. */
#pragma once

#include "analysis/profile.h"
#include "analysis/stable_names.h"

/* Each side's samples are cut, in time order, into at most this many runs of equal length. */
enum {
    DIFF_BATCHES = 48
};

struct diff_weight {
    uint32_t node, batch;
    uint64_t ns;
};

struct diff_side {
    struct range covered; /* these two are for the owner to set */
    uint64_t covered_ns;
    uint64_t samples, total_ns;
    uint64_t batch_samples;
    GArray *weights; /* struct diff_weight */
};

/* To be read, but not changed, after diff_finish(). */
typedef struct diff {
    struct call_tree *tree;
    struct diff_side sides[SIDES];
    struct stable_names *names;
    struct profile *recorded;
    bool of_some_threads; /* and not of whole hosts */
} diff_t;

/* Takes the profile, which is empty, ungrouped and of the CPU. Its spelling is kept. */
struct diff *diff_new(struct profile *profile);
void diff_free(struct diff *diff);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(diff_t, diff_free)

void diff_add(struct diff *diff, enum side which, const struct view *view);
void diff_finish(struct diff *diff);

/* By node, the time of the stacks that end there. The caller frees it. */
uint64_t *diff_own_ns(const struct diff *diff, enum side side);
/* Some of a side's time, in CPU-seconds per second. */
double diff_rate(const struct diff_side *side, uint64_t ns);
