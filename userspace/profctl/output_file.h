/* The file of -o, which is written whole or not at all. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

/* Refuses a path that cannot be written, before any time is spent on its contents. */
bool output_file_check(const char *path, GError **error);

/* NULL and "-" are stdout. A device or pipe is written to as it is. */
bool output_file_write(const char *path, void (*write)(void *context, FILE *out), void *context,
                       GError **error);
