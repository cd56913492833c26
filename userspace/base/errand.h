/*
 * Runs a call that may never return, such as one into a hung process or filesystem, on another
 * thread, and gives up on it in time. For use by one thread.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct errands;

struct errands *errands_new(int64_t time_limit_ns);
void errands_free(struct errands *errands);

/*
 * Returns whether work(job) is done. If it is not, job is no longer the caller's, and is given to
 * discard when work returns; so it must own all that work touches.
 */
bool errands_run(struct errands *errands, void work(void *job), void *job, GDestroyNotify discard);

/* Closes *fd unless it is -1: a FUSE or network filesystem takes part in that. */
void errands_close(struct errands *errands, int *fd);

/* How many were given up on. */
uint64_t errands_abandoned(const struct errands *errands);
