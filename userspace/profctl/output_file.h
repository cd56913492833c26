/* The file of -o, which is written whole or not at all. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

/* Refuses a path that cannot be written, before any time is spent on its contents. */
bool output_file_check(const char *path, GError **error);

/* For contents that are not text. */
bool output_file_refuse_terminal(const char *path, GError **error);

/* Leaves errors in writing in the stream. */
typedef bool output_fill_fn(void *context, FILE *out, GError **error);

/* NULL and "-" are stdout. A device or pipe is written to as it is. */
bool output_file_write(const char *path, output_fill_fn *write, void *context, GError **error);
