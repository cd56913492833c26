/*
 * Measures what profd holds and spends, and keeps account of what is shed. It has no timer: the
 * event loop calls it when it is awake anyway.
 */
#pragma once

#include "budget/shedding.h"
#include "process/procfs.h"
#include "resolve/resolver.h"

struct governor;

struct governor *governor_new(const struct config *config, const struct programs *programs,
                              struct resolver *resolver);
void governor_free(struct governor *governor);

/* Returns the steps that hold from now on, and adds the time that each has held to health. */
uint32_t governor_review(struct governor *governor, struct health *health);

/* The room for what soon passes: copies of stacks in the backlog, or a window being published. */
uint64_t governor_spare_bytes(const struct governor *governor);
/* When the next review is due; never, unless memory is short. */
uint64_t governor_due_ns(const struct governor *governor);
uint32_t governor_steps(const struct governor *governor);

/* Of both processes, with what the kernel holds for them. */
struct process_usage governor_measure(const struct governor *governor);

const struct ladder *governor_ladder(const struct governor *governor, enum resource resource);
/* Such as "to stay within memory, it sheds the flight recorder". NULL if nothing is shed for it. */
char *governor_describe(const struct governor *governor, enum resource resource);
/* The setting that limits it. */
const char *resource_key(enum resource resource);
