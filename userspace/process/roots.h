/* Mount namespaces and their roots, held briefly so that a process's files outlast it. */
#pragma once

#include <stdint.h>

#include "records.h"

struct roots;

struct roots *roots_new(void);
void roots_free(struct roots *roots);

/* Holds the sampled process's namespace while it is still there. Safe to call from any thread. */
void roots_hold(struct roots *roots, const struct sample_record *sample);

/* Its root, or its namespace's if it is gone; else -1. Valid until the next call of these two. */
int roots_find(struct roots *roots, const struct sample_record *sample);
/* Lets go of those with no sample lately, so that their filesystems can be unmounted. */
void roots_expire(struct roots *roots, uint64_t now_ns);
