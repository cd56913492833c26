#include "jit/map_lines.h"

#include <string.h>

enum {
    LINE_WORK = 16
};

static void read_chunk(struct line_walk *walk, struct map_lines *lines, uint64_t *cursor,
                       struct jit_budget *budget, uint64_t first)
{
    walk->lines = lines;
    walk->budget = budget;
    walk->cursor = cursor;
    walk->stuck = false;
    walk->from = first ? first - 1 : 0; /* the byte before shows whether a line starts at first */
    size_t length = MIN(walk->limit - walk->from, sizeof walk->buffer);
    walk->to = walk->from + jit_file_read(&lines->file, walk->from, walk->buffer, length, budget);
    if (walk->to < walk->from + length) {
        /* Truncated meanwhile; the next look at the file starts afresh. */
        walk->to = walk->from;
        budget->work = MIN(budget->work, 0);
    }
    if (lines->counted_from == lines->counted_to)
        lines->counted_from = lines->counted_to = *cursor;
}

static const char *text_at(const struct line_walk *walk, uint64_t offset)
{
    return walk->buffer + (offset - walk->from);
}

static uint64_t offset_of(const struct line_walk *walk, const char *text)
{
    return walk->from + (uint64_t)(text - walk->buffer);
}

static bool parse(struct line_walk *walk, uint64_t start, size_t length, struct code_range *range)
{
    struct map_lines *lines = walk->lines;
    struct jit_entry entry;
    enum jit_entry_kind kind = perf_map_parse_line(text_at(walk, start), length, &entry);
    if (kind == JIT_ENTRY_BAD && (start < lines->counted_from || start >= lines->counted_to))
        lines->file.bad_records++;
    lines->counted_from = MIN(lines->counted_from, start);
    lines->counted_to = MAX(lines->counted_to, start + 1);
    walk->budget->work -= LINE_WORK;
    if (kind == JIT_ENTRY_LOAD)
        *range = range_of_entry(&entry, offset_of(walk, entry.name));
    return kind == JIT_ENTRY_LOAD;
}

void walk_forwards(struct line_walk *walk, struct map_lines *lines, uint64_t *cursor,
                   uint64_t limit, struct jit_budget *budget)
{
    walk->limit = limit;
    read_chunk(walk, lines, cursor, budget, *cursor);
}

bool next_line(struct line_walk *walk, struct code_range *range)
{
    while (*walk->cursor < walk->to && walk->budget->work > 0) {
        uint64_t start = *walk->cursor;
        const char *text = text_at(walk, start);
        const char *newline = memchr(text, '\n', walk->to - start);
        uint64_t end = newline ? offset_of(walk, newline) : walk->to;
        bool starts_line = start == 0 || text[-1] == '\n';
        if (starts_line && !newline && end - start < JIT_HEAD_MAX) {
            walk->stuck = walk->to == walk->limit;
            return false;
        }
        *walk->cursor = newline ? end + 1 : end;
        if (starts_line && parse(walk, start, end - start, range))
            return true;
    }
    return false;
}

void walk_backwards(struct line_walk *walk, struct map_lines *lines, uint64_t *cursor,
                    struct jit_budget *budget)
{
    walk->limit = MIN(lines->file.size, *cursor + JIT_HEAD_MAX);
    read_chunk(walk, lines, cursor, budget, *cursor - MIN(*cursor, JIT_CHUNK_BYTES));
}

bool previous_line(struct line_walk *walk, struct code_range *range)
{
    uint64_t first = walk->from ? walk->from + 1 : 0;
    while (*walk->cursor > first && walk->budget->work > 0) {
        const char *before = memrchr(walk->buffer, '\n', *walk->cursor - 1 - walk->from);
        uint64_t start = before ? offset_of(walk, before) + 1 : first;
        *walk->cursor = start;
        if (!before && start)
            return false;
        size_t length = MIN(walk->to - start, JIT_HEAD_MAX);
        const char *newline = memchr(text_at(walk, start), '\n', length);
        if (parse(walk, start, newline ? offset_of(walk, newline) - start : length, range))
            return true;
    }
    return false;
}
