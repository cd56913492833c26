/* A sorted array of short sorted arrays: under 30 bytes a range, half of what a GTree takes. */
#include "jit/range_table.h"

#include <glib.h>
#include <string.h>

enum {
    BLOCK_RANGES = 128,
    GROWTH_STEP = 8,
    BLOCK_OVERHEAD = 40, /* its entry in the table, and the allocator's header */
};

/* Never empty. */
struct range_block {
    uint64_t end; /* of its last range */
    struct code_range *ranges;
    size_t count;
};

struct position {
    size_t block;
    size_t index;
};

struct code_range range_clip(struct code_range range, uint64_t start, uint64_t end)
{
    end = MIN(end, range_end(&range));
    range.start = MAX(start, range.start);
    range.size = (uint32_t)(end - range.start);
    return range;
}

static size_t capacity_for(size_t count)
{
    return (count + GROWTH_STEP - 1) / GROWTH_STEP * GROWTH_STEP;
}

static void resize_block(struct range_table *table, struct range_block *block, size_t count)
{
    size_t before = capacity_for(block->count);
    size_t after = capacity_for(count);
    if (after != before)
        block->ranges = g_realloc_n(block->ranges, after, sizeof *block->ranges);
    table->bytes += (after - before) * sizeof(struct code_range);
    block->count = count;
}

static void update_end(struct range_block *block)
{
    block->end = range_end(&block->ranges[block->count - 1]);
}

static void add_block(struct range_table *table, size_t at, const struct code_range *ranges,
                      size_t count)
{
    table->blocks = g_renew(struct range_block, table->blocks, table->block_count + 1);
    struct range_block *block = &table->blocks[at];
    memmove(block + 1, block, (table->block_count++ - at) * sizeof *block);
    *block = (struct range_block){
        .ranges = g_new(struct code_range, capacity_for(count)),
        .count = count,
    };
    memcpy(block->ranges, ranges, count * sizeof *ranges);
    update_end(block);
    table->bytes += BLOCK_OVERHEAD + capacity_for(count) * sizeof *ranges;
}

/* Keeps a block's first count ranges. Returns whether the block remains. */
static bool cut_block(struct range_table *table, size_t at, size_t count)
{
    struct range_block *block = &table->blocks[at];
    resize_block(table, block, count);
    if (count) {
        update_end(block);
        return true;
    }
    memmove(block, block + 1, (--table->block_count - at) * sizeof *block);
    table->bytes -= BLOCK_OVERHEAD;
    return false;
}

void range_table_clear(struct range_table *table)
{
    for (size_t i = 0; i < table->block_count; i++)
        g_free(table->blocks[i].ranges);
    g_free(table->blocks);
    *table = (struct range_table){0};
}

/* Of the first range that ends after address. The searches have no branch to mispredict. */
static struct position locate(const struct range_table *table, uint64_t address)
{
    if (!table->block_count || table->blocks[table->block_count - 1].end <= address)
        return (struct position){.block = table->block_count};
    struct position at = {0};
    for (size_t left = table->block_count; left > 1; left -= left / 2)
        at.block += table->blocks[at.block + left / 2 - 1].end <= address ? left / 2 : 0;
    const struct range_block *block = &table->blocks[at.block];
    for (size_t left = block->count; left > 1; left -= left / 2)
        at.index += range_end(&block->ranges[at.index + left / 2 - 1]) <= address ? left / 2 : 0;
    return at;
}

struct code_range *range_table_next(const struct range_table *table, uint64_t address)
{
    struct position at = locate(table, address);
    return at.block < table->block_count ? &table->blocks[at.block].ranges[at.index] : NULL;
}

struct code_range *range_table_find(const struct range_table *table, uint64_t address)
{
    struct code_range *range = range_table_next(table, address);
    return range && range->start <= address ? range : NULL;
}

/* range overlaps nothing. */
static void insert(struct range_table *table, struct code_range range)
{
    if (!table->block_count) {
        add_block(table, 0, &range, 1);
        return;
    }
    struct position at = locate(table, range.start);
    if (at.block == table->block_count)
        at.index = table->blocks[--at.block].count;
    struct range_block *block = &table->blocks[at.block];
    g_assert(block->ranges);
    resize_block(table, block, block->count + 1);
    struct code_range *slot = &block->ranges[at.index];
    memmove(slot + 1, slot, (block->count - 1 - at.index) * sizeof *slot);
    *slot = range;
    update_end(block);
    if (block->count == BLOCK_RANGES) {
        add_block(table, at.block + 1, &block->ranges[BLOCK_RANGES / 2], BLOCK_RANGES / 2);
        cut_block(table, at.block, BLOCK_RANGES / 2);
    }
}

void range_table_erase(struct range_table *table, uint64_t start, uint64_t end)
{
    for (;;) {
        struct position at = locate(table, start);
        if (at.block == table->block_count)
            return;
        struct range_block *block = &table->blocks[at.block];
        struct code_range *slot = &block->ranges[at.index];
        struct code_range old = *slot;
        if (old.start >= end)
            return;
        if (old.start < start) {
            *slot = range_clip(old, 0, start);
            update_end(block);
            if (range_end(&old) > end)
                insert(table, range_clip(old, end, UINT64_MAX));
        } else if (range_end(&old) > end) {
            *slot = range_clip(old, end, UINT64_MAX);
            return;
        } else {
            memmove(slot, slot + 1, (block->count - 1 - at.index) * sizeof *slot);
            cut_block(table, at.block, block->count - 1);
        }
    }
}

void range_table_put(struct range_table *table, struct code_range range)
{
    if (!range.size)
        return;
    struct code_range *old = range_table_next(table, range.start);
    if (old && old->start == range.start && old->size == range.size) {
        *old = range;
        return;
    }
    if (old && old->start < range_end(&range))
        range_table_erase(table, range.start, range_end(&range));
    insert(table, range);
}

static size_t fill(struct range_table *table, struct code_range range, bool mark_conflicts)
{
    size_t visited = 0;
    for (uint64_t at = range.start, end = range_end(&range); at < end; visited++) {
        const struct code_range *old = range_table_next(table, at);
        struct code_range part;
        if (!old || old->start > at) {
            part = range_clip(range, at, old ? old->start : end);
            insert(table, part);
        } else {
            part = range_clip(*old, at, end);
            if (mark_conflicts && part.name_length && !same_name(&part, &range)) {
                part.name_length = 0;
                range_table_put(table, part);
            }
        }
        at = range_end(&part);
    }
    return visited;
}

size_t range_table_fill(struct range_table *table, struct code_range range)
{
    return fill(table, range, false);
}

size_t range_table_merge(struct range_table *table, struct code_range range)
{
    return fill(table, range, true);
}

static void keep_only(struct range_table *table, uint64_t low, uint64_t high)
{
    for (size_t at = 0; at < table->block_count;) {
        struct range_block *block = &table->blocks[at];
        size_t kept = 0;
        for (size_t i = 0; i < block->count; i++) {
            struct code_range range = block->ranges[i];
            if (range.name_at < high && (range.used || range.name_at >= low))
                block->ranges[kept++] = range;
        }
        at += cut_block(table, at, kept);
    }
}

uint64_t range_table_shrink(struct range_table *table, uint64_t bytes, uint64_t low, uint64_t high)
{
    do {
        low += (high - low + 2) / 3;
        keep_only(table, low, high);
    } while (table->bytes > bytes && low < high);
    if (table->bytes > bytes)
        range_table_clear(table);
    for (size_t at = 0; at < table->block_count; at++)
        for (size_t i = 0; i < table->blocks[at].count; i++)
            table->blocks[at].ranges[i].used = false;
    return low;
}
