/*
 * Recordings that outlast the command that starts them. Each is a background process with an
 * abstract socket, so neither the daemon nor a file has to know of it.
 */
#pragma once

#include "profctl/command.h"

/* A name holds for one user and one daemon's socket. */
bool record_start(const char *name, const struct common_options *options, uint32_t hz,
                  GError **error);
/* If the file cannot be written, the recording is kept for another try. */
bool record_stop(const char *name, const struct common_options *options, const char *path,
                 GError **error);
/* Succeeds also if there is none of that name. */
bool record_cancel(const char *name, const struct common_options *options, GError **error);
