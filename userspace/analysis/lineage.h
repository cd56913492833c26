/* Some processes and their descendants, learnt from views that come oldest first. */
#pragma once

#include "recording/reader.h"

struct lineage;

struct lineage *lineage_new(void);
void lineage_free(struct lineage *lineage);

/* Boots are numbered as by view_boot(). */
void lineage_add_root(struct lineage *lineage, uint32_t boot, uint32_t pid, uint64_t start_ns);
/* The recording's definitions must be loaded. */
void lineage_learn(struct lineage *lineage, uint32_t boot, const struct recording *recording);
bool lineage_has(const struct lineage *lineage, uint32_t boot, const struct rec_thread *thread);
