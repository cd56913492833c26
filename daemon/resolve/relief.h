/* The resolver's part in shedding: what it forgets, and learns again when there is room. */
#pragma once

#include "resolve/pipeline.h"

/* Makes these steps (a set of enum shed_step) hold, from the next batch on. */
void relief_set_steps(struct pipeline *pipeline, uint32_t steps);
/* The limit for a cache with this share of the memory. */
uint64_t relief_share(const struct pipeline *pipeline, uint64_t bytes);

/* Forgets the processes that are better read again. All samples up to now_ns must be done. */
void relief_forget_processes(struct pipeline *pipeline, uint64_t now_ns);

/* Lends the ELF reader some of the spare memory, and takes it back before the budget is near. */
void relief_lend_spare(struct pipeline *pipeline, uint64_t spare_bytes);
