/* The file for node_exporter's textfile collector. A thread of its own waits for the disk. */
#pragma once

#include <systemd/sd-event.h>

#include "base/json_fields.h"
#include "config/config.h"
#include "metrics/ledger.h"

struct metrics_file;

/* Borrows config. NULL if the file is turned off, which the other functions accept. */
struct metrics_file *metrics_file_new(const struct config *config);
void metrics_file_free(struct metrics_file *file);

struct ledger *metrics_file_ledger(struct metrics_file *file);

/* Writes it as soon as the loop runs, and then regularly, with what status() answers there. */
bool metrics_file_start(struct metrics_file *file, sd_event *loop,
                        json_object *status(void *context), void *context, GError **error);
/* Writes it a last time, if it was started. */
void metrics_file_finish(struct metrics_file *file);

/* Why the file is not up to date, or NULL. The caller frees it. */
char *metrics_file_problem(struct metrics_file *file);
