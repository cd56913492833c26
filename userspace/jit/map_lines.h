/*
 * Walks a perf map's lines a chunk at a time. A cursor is any offset: it parts the lines that start
 * before it from the rest. A line counts once its newline or JIT_HEAD_MAX bytes of it are there, so
 * that no line, however long, needs to be held or waited for.
 */
#pragma once

#include "jit/jit_file.h"

struct map_lines {
    struct jit_file file;
    uint64_t counted_from, counted_to; /* bad lines that start here are counted already */
};

struct line_walk {
    struct map_lines *lines;
    struct jit_budget *budget;
    uint64_t *cursor;
    bool stuck; /* forwards: no further line is complete */

    uint64_t from, to; /* the offsets that buffer holds */
    uint64_t limit;
    char buffer[JIT_CHUNK_BYTES + JIT_HEAD_MAX + 1];
};

/* Reads the chunk after cursor, with the file taken to end at limit. */
void walk_forwards(struct line_walk *walk, struct map_lines *lines, uint64_t *cursor,
                   uint64_t limit, struct jit_budget *budget);
/* Moves the cursor past the next good line. False once the chunk or the budget is used up. */
bool next_line(struct line_walk *walk, struct code_range *range);

/* Likewise for the chunk before cursor, where every line must be complete. */
void walk_backwards(struct line_walk *walk, struct map_lines *lines, uint64_t *cursor,
                    struct jit_budget *budget);
bool previous_line(struct line_walk *walk, struct code_range *range);
