/* Reads a file of "key = value" lines, however it was saved. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef bool settings_taker(void *context, const char *name, const char *value, GError **error);

/* The file and the line are put before take's error. */
bool settings_file_read(const char *path, bool must_exist, settings_taker take, void *context,
                        GError **error);
