/* Where recordings come from: the daemon, or files. */
#pragma once

#include "analysis/tasks.h"

typedef struct source source_t;

/* Borrows the socket's path. */
struct source *source_new_daemon(const char *socket);
/* Of recordings, and directories of them. A window that is named twice is read once. */
struct source *source_new_files(char *const *paths, GError **error);
void source_free(struct source *source);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(source_t, source_free)

/* Has the daemon write out everything up to now. */
bool source_sync(struct source *source, GError **error);
/* Whether the daemon sees such a task now. To files, none is running. */
bool source_is_running(struct source *source, enum task_kind kind, uint32_t id, bool *running,
                       GError **error);

/* The recordings that overlap the range, one at a time and oldest first. */
bool source_each(struct source *source, struct range range,
                 void (*visit)(void *context, struct view *view), void *context, GError **error);
/* Says that the range has no data, and what there is. */
void source_say_empty(const struct source *source);
