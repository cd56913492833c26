/* The daemon's end of the control socket. Lives on the event loop and never blocks it. */
#pragma once

#include <glib.h>
#include <json.h>
#include <stdint.h>
#include <systemd/sd-event.h>

#include "flight/flight.h"
#include "store/store.h"

struct control_server;

struct control_hooks {
    /* Asks that all up to now be written; control_server_synced() follows, with this ticket. */
    uint64_t (*request_sync)(void *context);
    /* A new reference. Called after a sync, or when that takes too long. */
    struct json_object *(*status)(void *context);
    void *context;
    const int *probe_fds; /* as in struct programs; may be NULL */
    /* Of the second clock; 0 stops it. */
    bool (*set_extra_rate)(void *context, uint32_t hz, GError **error);
    struct flight *flight;
    void (*allow_jvm_attach)(void *context, pid_t pid, uint64_t duration_ns);
};

struct control_server *control_server_new(sd_event *loop, const char *path, struct store *store,
                                          const struct control_hooks *hooks, GError **error);
/* Also removes the socket. */
void control_server_free(struct control_server *server);

/* Every sync up to and including this ticket is done. Tickets rise. */
void control_server_synced(struct control_server *server, uint64_t ticket);
