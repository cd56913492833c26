/* A recording's definitions, decoded and checked. */
#pragma once

#include "recording/chunk.h"

enum {
    DEFINITIONS_MIB_MAX = 512
};

struct definitions {
    GArray *tables[DEFINITION_KINDS]; /* by number; entry 0 is all zeros */
    GArray *depths;                   /* of each stack */
    GStringChunk *strings;
    GPtrArray *frame_blocks;
    struct source_frame *free_frames; /* the rest of the last block */
    uint32_t free_frame_count;
    uint64_t bytes;
};

void definitions_init(struct definitions *definitions);
void definitions_clear(struct definitions *definitions);

/* Adds a chunk's records up to the first that is bad or over the limit; false if there is one. */
bool definitions_load(struct definitions *definitions, enum chunk_type type, struct cursor in);

static inline bool definitions_are_full(const struct definitions *definitions)
{
    return definitions->bytes > (uint64_t)DEFINITIONS_MIB_MAX << 20;
}

static inline GArray *definitions_of(const struct definitions *definitions, enum chunk_type type)
{
    return definitions->tables[type - CHUNK_STRINGS];
}

static inline uint32_t definitions_count(const struct definitions *definitions,
                                         enum chunk_type type)
{
    return definitions_of(definitions, type)->len - 1;
}
