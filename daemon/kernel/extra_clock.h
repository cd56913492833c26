/*
 * A second clock event on each CPU, for clients that ask for another rate. The first keeps its own,
 * so the rotated files are not skewed.
 */
#pragma once

#include "kernel/programs.h"

struct extra_clock;

/* It is stopped at first. */
struct extra_clock *extra_clock_new(struct programs *programs);
void extra_clock_free(struct extra_clock *clock);

/* 0 stops it and closes its events. So does a failure. */
bool extra_clock_set_rate(struct extra_clock *clock, uint32_t hz, GError **error);
uint32_t extra_clock_rate(const struct extra_clock *clock);
/* For a CPU that came or went. */
bool extra_clock_renew(struct extra_clock *clock, uint32_t cpu, GError **error);
