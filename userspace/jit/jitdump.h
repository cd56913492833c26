/* One process's jitdump, replayed up to the time of each sample. */
#pragma once

#include "jit/jit_file.h"

struct jitdump;

/* Takes fd. */
struct jitdump *jitdump_new(int fd);
void jitdump_free(struct jitdump *dump);

/* Frees its tables, so that it is replayed from its start. */
void jitdump_rewind(struct jitdump *dump);
void jitdump_refresh(struct jitdump *dump);
const char *jitdump_find(struct jitdump *dump, uint64_t address, uint64_t monotonic_ns,
                         struct jit_budget *budget);

/* Whether the last look-up saw a later record, so that no earlier one is still in a buffer. */
bool jitdump_is_ahead(const struct jitdump *dump);

const struct jit_file *jitdump_file(const struct jitdump *dump);
uint64_t jitdump_bytes(const struct jitdump *dump);
