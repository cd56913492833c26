/* Folded stacks, "root;child;leaf COUNT", as flamegraph.pl and speedscope read them. */
#pragma once

#include <stdio.h>

#include "analysis/profile.h"

/* A copy of a name that is safe in a folded line. The caller frees it. */
char *folded_spell(const char *bytes, bool may_be_leaf);

/* A profile whose names are safe in folded lines. */
struct profile *folded_profile_new(enum stack_kind kind, enum grouping grouping);

/* Counts are in units of unit_ns, rounded so that their total holds. */
void export_folded(const struct profile *profile, uint64_t unit_ns, FILE *out);
/* The same stacks and counts, as the array "stacks" of a JSON object. */
void export_stacks_json(const struct profile *profile, struct range covered, FILE *out);
