/* Profiles in pprof's format, whole or in parts that each stand alone. */
#pragma once

#include "export/exporter.h"

/* Every sample has the labels unit, container and pod where it has those. */
enum pprof_labels {
    PPROF_BY_SERVICE, /* and process, which is the name */
    PPROF_BY_THREAD,  /* and process, pid, thread and tid */
};

struct pprof_limits {
    uint32_t samples; /* as pprof counts them: distinct stacks and labels */
    size_t bytes;     /* before compression */
};

typedef struct pprof pprof_t;

/* Of any kind but STACKS_WAKEUP. */
struct pprof *pprof_new(enum stack_kind kind, enum pprof_labels labels);
void pprof_free(struct pprof *pprof);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(pprof_t, pprof_free)

void pprof_add(struct pprof *pprof, const struct view *view);
uint32_t pprof_sample_count(const struct pprof *pprof);

/*
 * Writes a gzipped profile of as many samples as the limits allow, from number first (counted from
 * 0), and returns the number of the next. A sample that is too large by itself gets a part of its
 * own. The same views and limits give the same parts. Errors in writing are left in the stream.
 */
uint32_t pprof_write_part(const struct pprof *pprof, uint32_t first, struct pprof_limits limits,
                          struct range covered, FILE *out);

extern const struct exporter pprof_exporter;
