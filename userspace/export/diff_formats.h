/* A finished diff as data. changes is from diff_changes(). */
#pragma once

#include <stdio.h>

#include "analysis/diff_changes.h"

void export_diff_json(const struct diff *diff, const GArray *changes, FILE *out);
/* "STACK BASE CURRENT" for flamegraph.pl. The base's counts are scaled to the current total. */
void export_diff_folded(const struct diff *diff, FILE *out);
