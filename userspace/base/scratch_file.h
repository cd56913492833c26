/* Files in $TMPDIR that have no name, and so cannot be left behind. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

/* A descriptor, or -1. */
int scratch_file_new(GError **error);
/* Errors in writing are left in the stream. */
bool scratch_file_send(int fd, FILE *out, GError **error);
