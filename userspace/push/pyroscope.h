/* Pyroscope's /ingest, and what its answers mean. */
#pragma once

#include "analysis/view.h"
#include "push/settings.h"

typedef struct pyroscope pyroscope_t;

/* Borrows the settings. Connects to nothing yet. */
struct pyroscope *pyroscope_new(const struct push_settings *settings, GError **error);
void pyroscope_free(struct pyroscope *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(pyroscope_t, pyroscope_free)

enum verdict {
    VERDICT_TAKEN,
    VERDICT_TRY_AGAIN,
    VERDICT_TOO_LARGE,
    VERDICT_OUT_OF_TIME, /* too old, or too far ahead */
    VERDICT_INVALID,     /* this profile will never be taken */
    VERDICT_STOP,        /* none will be, until the settings or the server change */
};

struct answer {
    enum verdict verdict;
    int64_t retry_after_s; /* 0 if the server did not say */
    const char *text;      /* valid until the next request */
};

struct answer pyroscope_send(struct pyroscope *server, const char *host, struct range covered,
                             const void *pprof, size_t size);
