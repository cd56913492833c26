/* Shows a report anew each second: in place on a terminal, and else one after the other. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* rows is how many the terminal has, or UINT_MAX. */
typedef bool live_show_fn(void *context, unsigned rows, GError **error);

/* Runs until show fails, q is pressed or a signal ends it. Data is never shown in place. */
bool live_run(live_show_fn *show, void *context, bool is_text, GError **error);

/* For show to call once it has something to print. */
void live_begin_page(void);
