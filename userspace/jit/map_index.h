/*
 * Which line of a perf map names an address, given the map's size at the time.
 *
 * The last line wins, so a large map is read from its end, and only as far back as samples require.
 * Every range in the table is right as of high, and no line between low and high covers an address
 * that the table lacks.
 */
#pragma once

#include "jit/map_lines.h"

/* Empty when zeroed. */
struct map_index {
    struct range_table table;
    uint64_t low, high;
    uint64_t reached; /* the size that high was last brought up to */
    uint64_t ahead;   /* lines from high to here have named addresses that had no name */
    uint64_t ahead_reached;

    /* Once the table is full, the lines before low are searched for a few regions at a time. */
    struct range_table sought, wanted;
    uint64_t search_at;
    unsigned restarts; /* during one look-up */
};

void map_index_clear(struct map_index *index);
uint64_t map_index_bytes(const struct map_index *index);

/* Applies the lines within the map's first size bytes. False if the budget ran out first. */
bool map_index_advance(struct map_index *index, struct map_lines *lines, uint64_t size,
                       struct jit_budget *budget);

/*
 * The last applied line that covers address, or else the first later one, or else a range with no
 * name. False if that is not known yet.
 */
bool map_index_find(struct map_index *index, struct map_lines *lines, uint64_t address,
                    struct jit_budget *budget, struct code_range *found);
