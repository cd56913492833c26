/* A nameless temporary file, for output that is too large to keep in memory until it is written. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

FILE *spool_open(GError **error);
/* Fails if anything that was written is missing. */
bool spool_check(FILE *spool, GError **error);
/* After the check. Errors in writing are left in out. */
bool spool_copy(FILE *spool, FILE *out, GError **error);
