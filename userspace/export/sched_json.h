#pragma once

#include <stdio.h>

#include "analysis/sched_report.h"

/* The output of profctl sched --json, and a window's sched.json. */
void export_sched_json(const struct sched_report *report, unsigned thread_limit, FILE *out);
