/* The stacks of any number of views, as one call tree whose weights are nanoseconds. */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/tasks.h"

/* What the frame in front of each stack tells apart. */
enum grouping {
    GROUP_NONE, /* there is no such frame */
    GROUP_THREAD,
    GROUP_PROCESS,
    GROUP_UNIT,
    GROUP_CONTAINER,
    GROUP_POD,
    GROUP_SERVICE, /* the container, else the unit, else no frame */
};

struct profile_shape {
    enum grouping grouping;
    /* Leaves out process and thread names and [truncated], and does not mark inlined frames. */
    bool functions_only;
    /* Makes a printable copy of a name, before equal names are merged. The profile frees it. */
    char *(*spell)(const char *bytes, bool may_be_leaf);
};

typedef struct profile profile_t;

struct profile *profile_new(const struct profile_shape *shape);
void profile_free(struct profile *profile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(profile_t, profile_free)

void profile_add_samples(struct profile *profile, const struct view *view);

const struct call_tree *profile_tree(const struct profile *profile);
uint64_t profile_total_ns(const struct profile *profile);
/* The time that one sample stands for in the latest view. */
uint64_t profile_period_ns(const struct profile *profile);
/* The thread or process that a grouping frame's name stands for, or NULL. */
const struct task *profile_task(const struct profile *profile, uint32_t name);
