/* How far each window has been sent: a file of lines, of which a window's last one counts. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define PROGRESS_DONE UINT32_MAX

struct progress {
    uint32_t next_sample; /* or PROGRESS_DONE */
    uint32_t parts;
};

typedef struct journal journal_t;

/* Creates the directory, and holds it against other pushes: their error's code is EWOULDBLOCK. */
struct journal *journal_open(const char *dir, GError **error);
void journal_close(struct journal *journal);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(journal_t, journal_close)

struct progress journal_get(const struct journal *journal, const char *window);
bool journal_set(struct journal *journal, const char *window, struct progress progress,
                 GError **error);
/* Makes what was set outlast a power cut. */
bool journal_sync(struct journal *journal, GError **error);

/* The wall-clock second before which the server wants no request. */
int64_t journal_quiet_until(const struct journal *journal);
bool journal_set_quiet_until(struct journal *journal, int64_t second, GError **error);

/* Forgets the windows that are not needed, and shortens the file once that pays. */
bool journal_prune(struct journal *journal, bool needed(const char *window, void *context),
                   void *context, GError **error);
