/* Decides which threads a report is about. */
#pragma once

#include "analysis/tasks.h"

/* A thread must match one value of every list that has any. The string lists may be NULL. */
struct selection {
    GArray *pids, *tids; /* uint32_t */
    bool children;
    char **comms, **cgroups, **units, **containers, **pods;
};

/* The one task that a pid or tid stands for: the last to have started within or before the range.
 */
struct pin {
    enum task_kind kind;
    uint32_t id;
    bool found;
    bool ambiguous;     /* another had the same id in the range */
    int64_t started_ns; /* wall clock */
    uint32_t boot;
    uint64_t start_ns;
};

typedef struct selector selector_t;

/* Borrows the selection. */
struct selector *selector_new(const struct selection *selection);
void selector_free(struct selector *selector);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(selector_t, selector_free)

/* Ids can be ambiguous. Where there are any, all views are surveyed before one is narrowed. */
bool selector_needs_survey(const struct selector *selector);
void selector_survey(struct selector *selector, const struct view *view);
/* Fails if the start of a container id fits several. */
bool selector_check(const struct selector *selector, GError **error);
/* Of struct pin. */
const GArray *selector_pins(const struct selector *selector);

/*
 * Loads the stacks of the threads that it may select: their summaries, if those will do and are
 * there. For any thread, after the survey.
 */
void selector_load_stacks(const struct selector *selector, struct recording *recording,
                          bool summaries_will_do);

/* Sets view->selected, which is valid until the next call. Views must come oldest first. */
void selector_narrow(struct selector *selector, struct view *view);
