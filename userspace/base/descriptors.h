/*
 * Profiled processes decide how many files profd would keep open, and must not leave it none for
 * its own. The kernel always gives the lowest free number, so a limit on numbers bounds the count.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Sets how many the process may have, or as near as its hard limit allows. */
void descriptors_set_limit(uint64_t count);
uint64_t descriptors_limit(void);
/* Those that are kept open must have numbers below this. */
uint64_t descriptors_for_keeping(void);

/* Each no is counted. */
bool descriptors_may_keep(int fd);
uint64_t descriptors_refused(void);

uint64_t descriptors_count(void);
/* The count near the limit. Far from it, where counting would be wasted, any number that is too. */
uint64_t descriptors_estimate(void);
