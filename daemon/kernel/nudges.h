/*
 * The perf events with which a kernel program interrupts its own CPU, to take a returning thread's
 * stack. Writing to one asks for a wake-up; nobody reads them, and they overwrite themselves.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct nudges;

/* map_fd is the programs' array of them. */
struct nudges *nudges_new(int map_fd, uint32_t possible_cpus);
void nudges_free(struct nudges *nudges);

/* Gives the CPU a new event, unless it is offline. */
bool nudges_renew(struct nudges *nudges, uint32_t cpu, GError **error);
