/* Where recordings come from: the daemon, or files. */
#pragma once

#include "analysis/tasks.h"
#include "profctl/inventory.h"

typedef struct source source_t;

/* Borrows the socket's path. */
struct source *source_new_daemon(const char *socket);
/* Of recordings, and directories of them with their incidents. */
struct source *source_new_files(char *const *paths, GError **error);
void source_free(struct source *source);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(source_t, source_free)

/* Has the daemon write out everything up to now. */
bool source_sync(struct source *source, GError **error);
/* Whether the daemon sees such a task now. To files, none is running. */
bool source_is_running(struct source *source, enum task_kind kind, uint32_t id, bool *running,
                       GError **error);

/* The holdings (struct holding), among them all that overlap the range. The caller unrefs it. */
GArray *source_holdings(struct source *source, struct range range, GError **error);

struct source_reading {
    struct range range;
    void (*visit)(void *context, struct view *view);
    /* Optional. Loads what the visit will need, ahead of it and on any thread. */
    void (*prepare)(const void *context, struct recording *recording);
    void *context;
    bool events;              /* the views are to have the scheduler's, where there are any */
    const GPtrArray *batches; /* with that: the daemon's events; NULL for files */
    uint32_t extra_hz;        /* if set, the views' samples are those of the second clock */
};

/*
 * Visits views of the range, one at a time and oldest first. No two have the same time of a boot,
 * however the recordings overlap.
 */
bool source_each(struct source *source, const struct source_reading *reading, GError **error);
/* Says which times have scheduler events. batches is as above. */
void source_say_traced(struct source *source, const GPtrArray *batches);
/* Says that the range has no data, and what there is. */
void source_say_empty(const struct source *source);
