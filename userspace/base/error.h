/* Failures travel as one line for the user: the object, the cause and, where known, the remedy. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Sets error, with an errno value as its code, and returns false. */
bool fail(GError **error, int code, const char *format, ...) G_GNUC_PRINTF(3, 4);
