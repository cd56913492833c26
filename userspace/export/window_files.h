/* The text files that are published beside each window's recording. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

#include "recording/reader.h"

/* Write errors are left in the stream. */
void export_window_cpu_folded(struct recording *recording, FILE *out);
void export_window_offcpu_folded(struct recording *recording, FILE *out);
void export_window_sched_json(struct recording *recording, FILE *out);
