#include "jit/map_index.h"

enum {
    /* A backlog is skipped when it is larger than all before it, within these bounds. */
    BACKLOG_ALWAYS_READ = 1024 * 1024,
    BACKLOG_NEVER_READ = 32 * 1024 * 1024,
    REGION_BYTES = 16 * 1024,
    /* Making room restarts a search, which never ends if what it seeks does not fit. */
    RESTARTS_MAX = 4,
};

static const char too_many_ranges[] =
    "has more ranges than fit in memory, so some names come late or not at all; raise memory";

void map_index_clear(struct map_index *index)
{
    range_table_clear(&index->table);
    range_table_clear(&index->sought);
    range_table_clear(&index->wanted);
    *index = (struct map_index){0};
}

uint64_t map_index_bytes(const struct map_index *index)
{
    return index->table.bytes + index->sought.bytes + index->wanted.bytes;
}

/* Reading that can wait leaves room for the reading that cannot. */
static bool has_spare_room(const struct map_index *index, const struct jit_budget *budget)
{
    return map_index_bytes(index) < memory_for_ranges(budget) / 4 * 3;
}

static void make_room(struct map_index *index, struct map_lines *lines, struct jit_budget *budget)
{
    if (map_index_bytes(index) <= memory_for_ranges(budget))
        return;
    budget->work -= (int64_t)index->table.bytes / 4;
    range_table_clear(&index->sought);
    index->low = range_table_shrink(&index->table, memory_for_ranges(budget) / 8 * 7, index->low,
                                    index->high);
    index->ahead = index->ahead_reached = 0;
    index->restarts++;
    lines->file.problem = too_many_ranges;
}

bool map_index_advance(struct map_index *index, struct map_lines *lines, uint64_t size,
                       struct jit_budget *budget)
{
    make_room(index, lines, budget);
    if (size <= index->reached)
        return true;
    if (size - index->high > CLAMP(index->high, BACKLOG_ALWAYS_READ, BACKLOG_NEVER_READ)) {
        map_index_clear(index);
        index->low = index->high = size - JIT_HEAD_MAX;
    }
    for (bool stuck = false; index->high < size && !stuck;) {
        if (budget->work <= 0)
            return false;
        struct line_walk walk;
        walk_forwards(&walk, lines, &index->high, size, budget);
        for (struct code_range range; next_line(&walk, &range);) {
            range_table_put(&index->table, range);
            make_room(index, lines, budget);
        }
        stuck = walk.stuck;
    }
    index->reached = size;
    return true;
}

static void fill(struct map_index *index, struct code_range range, struct jit_budget *budget)
{
    budget->work -= (int64_t)(range_table_fill(&index->table, range) * JIT_RANGE_WORK);
}

static void read_earlier(struct map_index *index, struct map_lines *lines,
                         struct jit_budget *budget)
{
    range_table_clear(&index->sought);
    struct line_walk walk;
    walk_backwards(&walk, lines, &index->low, budget);
    for (struct code_range range; has_spare_room(index, budget) && previous_line(&walk, &range);)
        fill(index, range, budget);
}

static void read_later(struct map_index *index, struct map_lines *lines, struct jit_budget *budget)
{
    index->ahead = MAX(index->ahead, index->high);
    struct line_walk walk;
    walk_forwards(&walk, lines, &index->ahead, lines->file.size, budget);
    for (struct code_range range; has_spare_room(index, budget) && next_line(&walk, &range);)
        fill(index, range, budget);
    if (walk.stuck || index->ahead == lines->file.size)
        index->ahead_reached = lines->file.size;
}

static void fill_sought(struct map_index *index, struct code_range range, struct jit_budget *budget)
{
    range.used = true;
    for (const struct code_range *region = range_table_next(&index->sought, range.start);
         region && region->start < range_end(&range);
         region = range_table_next(&index->sought, range_end(region)))
        fill(index, range_clip(range, region->start, range_end(region)), budget);
}

static void want(struct map_index *index, uint64_t address, const struct jit_budget *budget)
{
    struct code_range region = {.start = address - address % REGION_BYTES, .size = REGION_BYTES};
    if (range_end(&region) && !range_table_find(&index->sought, address) &&
        index->wanted.bytes < memory_for_ranges(budget) / 256)
        range_table_put(&index->wanted, region);
}

/* A region cannot join a search under way, which may have passed its last line. */
static void search_earlier(struct map_index *index, struct map_lines *lines,
                           struct jit_budget *budget)
{
    if (!index->sought.block_count) {
        range_table_clear(&index->sought);
        index->sought = index->wanted;
        index->wanted = (struct range_table){0};
        index->search_at = index->low;
    }
    struct line_walk walk;
    walk_backwards(&walk, lines, &index->search_at, budget);
    for (struct code_range range; index->sought.block_count && previous_line(&walk, &range);) {
        fill_sought(index, range, budget);
        make_room(index, lines, budget);
    }
    if (index->search_at)
        return;
    /* Noting what has no name saves searching for it again. */
    for (const struct code_range *region = range_table_next(&index->sought, 0); region;
         region = range_table_next(&index->sought, range_end(region)))
        fill_sought(index, *region, budget);
    range_table_clear(&index->sought);
    make_room(index, lines, budget);
}

static bool read_more(struct map_index *index, struct map_lines *lines, uint64_t address,
                      struct jit_budget *budget)
{
    bool has_room = has_spare_room(index, budget);
    if (!has_room) {
        lines->file.problem = too_many_ranges;
        want(index, address, budget);
    }
    if (budget->work <= 0 || !budget->may_search)
        return false;
    if (has_room && index->low)
        read_earlier(index, lines, budget);
    else if (has_room)
        read_later(index, lines, budget);
    else if (index->low)
        search_earlier(index, lines, budget);
    return has_room || index->low;
}

bool map_index_find(struct map_index *index, struct map_lines *lines, uint64_t address,
                    struct jit_budget *budget, struct code_range *found)
{
    index->restarts = 0;
    do {
        struct code_range *range = range_table_find(&index->table, address);
        if (range) {
            range->used = true;
            *found = *range;
            return true;
        }
        if (!index->low && MAX(index->reached, index->ahead_reached) == lines->file.size) {
            *found = (struct code_range){0};
            return true;
        }
    } while (index->restarts < RESTARTS_MAX && read_more(index, lines, address, budget));
    return false;
}
