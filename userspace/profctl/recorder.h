/* Makes a recording with every scheduler event, from a daemon's windows and flight recorder. */
#pragma once

#include <sys/types.h>

#include "base/json_fields.h"

typedef struct recorder recorder_t;

enum {
    RECORDER_POLL_MS = 100
};

/*
 * Starts recording, with a private profd if none answers at the socket. hz may be 0. With
 * descendants, it keeps only those of this process; else everything.
 */
struct recorder *recorder_start(const char *socket, uint32_t hz, bool descendants, GError **error);
void recorder_free(struct recorder *recorder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(recorder_t, recorder_free)

/* Call every RECORDER_POLL_MS. What goes wrong here is stated as a loss in the end. */
void recorder_poll(struct recorder *recorder);

/* Returns a summary, and lends a descriptor of the sealed recording. Call it once. */
json_object *recorder_finish(struct recorder *recorder, int *fd, GError **error);
