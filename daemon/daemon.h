/* The running daemon: its parts, and the event loop that joins them. */
#pragma once

#include "capture/capture.h"
#include "control/server.h"
#include "kernel/extra_clock.h"
#include "metrics/metrics_file.h"

struct daemon {
    char *const *argv;
    struct config *config;
    uint64_t started_ns;
    sd_event *loop;
    struct programs *programs;
    struct store *store;
    struct flight *flight;
    struct extra_clock *extra_clock;
    struct resolver *resolver;
    struct control_server *server;
    struct governor *governor;
    struct capture *capture;
    struct metrics_file *metrics;
};

/* Runs until SIGTERM or SIGINT. A reload reads argv again, and changes config. */
bool daemon_run(char *const *argv, struct config *config, GError **error);

/* The answer to profctl status. */
struct json_object *daemon_status(const struct daemon *daemon);
