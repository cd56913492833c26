/* The page around a report's data. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

/* write_data writes JSON, as userspace/report/data.js describes it. */
bool html_page_write(void (*write_data)(const void *context, FILE *json), const void *context,
                     FILE *out, GError **error);
