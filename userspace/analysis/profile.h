/* The stacks of any number of views, as one call tree whose weights are nanoseconds. */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/stack_time.h"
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
    enum stack_kind kind;
    enum grouping grouping;
    /* Leaves out process and thread names, [truncated] and [uninterruptible], and does not mark
     * inlined frames. */
    bool functions_only;
    /* Makes a printable copy of a name, before equal names are merged. The profile frees it. */
    char *(*spell)(const char *bytes, bool may_be_leaf);
};

typedef struct profile profile_t;

struct profile *profile_new(const struct profile_shape *shape);
void profile_free(struct profile *profile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(profile_t, profile_free)

/* Adds the stacks of the shape's kind. */
void profile_add_samples(struct profile *profile, const struct view *view);
/* Whether that reads view_summaries() where it can. */
bool profile_can_use_summaries(const struct profile *profile);

typedef void profile_placed_fn(void *context, const struct stack_time *time, uint32_t node);
/* Adds those of any kind, and then tells placed, unless it is NULL, which node each went to. */
void profile_add_each(struct profile *profile, const struct view *view, enum stack_kind kind,
                      profile_placed_fn *placed, void *context);

const struct call_tree *profile_tree(const struct profile *profile);
uint64_t profile_total_ns(const struct profile *profile);
/* What a count stands for: a sample of the latest view, or a microsecond for other kinds. */
uint64_t profile_period_ns(const struct profile *profile);
/* The thread or process that a grouping frame's name stands for, or NULL. */
const struct task *profile_task(const struct profile *profile, uint32_t name);
