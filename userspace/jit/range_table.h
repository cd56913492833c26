/* Disjoint address ranges in order, each with the place of its name in a file. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct code_range {
    uint64_t start;
    uint32_t size;
    uint32_t name_hash;
    uint64_t name_at : 48;
    uint64_t name_length : 15; /* 0: it has no name, or more than one */
    uint64_t used : 1;         /* looked up since room was last made */
};

static inline uint64_t range_end(const struct code_range *range)
{
    return range->start + range->size;
}

static inline bool same_name(const struct code_range *a, const struct code_range *b)
{
    return a->name_hash == b->name_hash && a->name_length == b->name_length;
}

/* The part of range between start and end, which must overlap it. */
struct code_range range_clip(struct code_range range, uint64_t start, uint64_t end);

/* Empty when zeroed. A change invalidates pointers to its ranges. */
struct range_table {
    struct range_block *blocks;
    size_t block_count;
    uint64_t bytes;
};

void range_table_clear(struct range_table *table);

/* The first range that ends after address, or NULL. */
struct code_range *range_table_next(const struct range_table *table, uint64_t address);
struct code_range *range_table_find(const struct range_table *table, uint64_t address);

/* Replaces whatever range overlaps. */
void range_table_put(struct range_table *table, struct code_range range);
void range_table_erase(struct range_table *table, uint64_t start, uint64_t end);

/* These two return how many ranges they visited. This one takes only addresses that are free. */
size_t range_table_fill(struct range_table *table, struct code_range range);
/* Like fill, and takes the name from addresses that have a different one. */
size_t range_table_merge(struct range_table *table, struct code_range range);

/*
 * Shrinks the table to bytes, dropping unused ranges, those named earliest in the file first, and
 * any named at or after high. Returns an offset from which all up to high were kept.
 */
uint64_t range_table_shrink(struct range_table *table, uint64_t bytes, uint64_t low, uint64_t high);
