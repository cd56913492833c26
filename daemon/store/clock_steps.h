/* Remembers how the wall clock was set, so that setting it forward ages no file. */
#pragma once

#include "store/catalog.h"

struct clock_steps;

/* Learns from the windows that seem expired how it was set earlier in this boot. */
struct clock_steps *clock_steps_new(struct catalog *catalog, const struct directory *directory,
                                    uint64_t retain_ns);
void clock_steps_free(struct clock_steps *steps);

/* Its age is retain_ns plus what steps may have added to a file's. Each call looks for one. */
struct expiry clock_steps_expiry(struct clock_steps *steps, uint64_t retain_ns);
