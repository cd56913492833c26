/* A recording's definitions, decoded and checked. Strings and locations are many and a report
 * needs few of them, so each of these is decoded when it is first used. */
#pragma once

#include "recording/chunk.h"

enum {
    DEFINITIONS_MIB_MAX = 512
};

struct definitions {
    GArray *tables[DEFINITION_KINDS]; /* by number; entry 0 is all zeros */
    GArray *depths;                   /* of each stack */
    GStringChunk *strings;
    GPtrArray *memory;   /* payloads and decoded locations */
    bool met_bad_record; /* among those that were decoded late */
    uint64_t bytes;
};

void definitions_init(struct definitions *definitions);
void definitions_clear(struct definitions *definitions);

/* Adds a chunk's records up to the first that is bad or over the limit; false if there is one. */
bool definitions_load(struct definitions *definitions, enum chunk_type type, struct cursor in);

/* A location whose record is bad has no module and no names. */
struct rec_location *definitions_location(struct definitions *definitions, uint32_t number);
/* Decodes every location now, and drops those from the first bad one on. */
void definitions_check_locations(struct definitions *definitions);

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
