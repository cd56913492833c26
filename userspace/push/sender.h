/* Sends one window after another, in parts, and notes each part that is settled. */
#pragma once

#include "export/pprof.h"
#include "push/journal.h"
#include "push/pyroscope.h"

enum {
    LONGEST_QUIET_S = 3600 /* of a Retry-After */
};

struct sender {
    const struct push_settings *settings;
    struct pyroscope *server;
    struct journal *journal;
    struct pprof_limits limits; /* they fall when the server finds a part too large */
    uint64_t windows_sent, parts_sent, windows_too_old, windows_incomplete;
    struct range too_old;
};

struct sender sender_of(const struct push_settings *settings, struct pyroscope *server,
                        struct journal *journal);

/* name is the recording's file. Returns false if no further window can be sent now. */
bool sender_send(struct sender *sender, const char *name, GError **error);
