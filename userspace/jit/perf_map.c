#include "jit/perf_map.h"

#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fd.h"
#include "jit/map_index.h"
#include "jit/size_history.h"

enum {
    EDGE_BYTES = 4096,
    SNAPSHOT_MAX_BYTES = 8 * 1024 * 1024,
    UNDATED_MAX_BYTES = 16 * 1024 * 1024,
};

#define TIMESTAMP_TICK_NS (20 * NS_PER_MS)
/* How long samples may go on carrying the size of a file that was replaced. */
#define HANDOVER_NS NS_PER_S

/* Lines that may or may not have been written when a sample was taken. */
struct undated_lines {
    struct range_table table;
    uint64_t from, cursor, reached;
};

/* What the map said before it was rewritten or replaced, for the samples that are still due. */
struct former_map {
    struct range_table table;
    bool is_whole;
    uint64_t until_ns;
};

struct perf_map {
    struct map_lines lines;
    struct map_index index;
    struct undated_lines undated;
    struct former_map former;

    struct size_history sizes;
    struct timespec modified;
    uint64_t looked_ns;
    uint64_t fingerprint;
    uint64_t sizes_valid_from_ns;
};

int64_t latest_write_ns(struct timespec modified)
{
    int64_t seconds = CLAMP(modified.tv_sec, 0, INT64_MAX / NS_PER_S / 2);
    int64_t tick = modified.tv_nsec ? TIMESTAMP_TICK_NS : 2 * NS_PER_S;
    return seconds * NS_PER_S + modified.tv_nsec + tick;
}

static uint64_t hash_span(const struct jit_file *file, uint64_t hash, uint64_t from, uint64_t to,
                          struct jit_budget *budget)
{
    char buffer[JIT_CHUNK_BYTES];
    for (; from < to; from += sizeof buffer) {
        size_t length = jit_file_read(file, from, buffer, MIN(to - from, sizeof buffer), budget);
        hash = jit_hash(hash, buffer, length);
    }
    return hash;
}

/* Only a JVM puts 0x before the size. */
static bool is_snapshot(const struct jit_file *file, struct jit_budget *budget)
{
    char start[sizeof "0x0123456789abcdef 0x" - 1];
    size_t length = jit_file_read(file, 0, start, sizeof start, budget);
    return memmem(start, length, " 0x", 3);
}

/* Tells a rewrite from an append. A snapshot can change in the middle alone; a log cannot. */
static uint64_t fingerprint(const struct jit_file *file, uint64_t size, struct jit_budget *budget)
{
    if (size <= 2 * (uint64_t)EDGE_BYTES ||
        (size <= SNAPSHOT_MAX_BYTES && is_snapshot(file, budget)))
        return hash_span(file, 0, 0, size, budget);
    uint64_t head = hash_span(file, 0, 0, EDGE_BYTES, budget);
    return hash_span(file, head, size - EDGE_BYTES, size, budget);
}

/* An append moves the timestamp an instant before the size, so this takes a second look. */
static bool has_not_grown(const struct jit_file *file)
{
    struct stat status;
    return file->size && fstat(file->fd, &status) == 0 && (uint64_t)status.st_size == file->size;
}

static void forget_undated(struct perf_map *map)
{
    range_table_clear(&map->undated.table);
    map->undated = (struct undated_lines){0};
}

static void forget_former(struct perf_map *map)
{
    range_table_clear(&map->former.table);
    map->former.is_whole = false;
}

static void start_afresh(struct perf_map *map, uint64_t changed_ns)
{
    struct map_index *index = &map->index;
    bool is_whole = !map->former.until_ns && !index->low && index->reached == map->lines.file.size;
    forget_former(map);
    map->former = (struct former_map){index->table, is_whole, changed_ns};
    index->table = (struct range_table){0};
    map_index_clear(index);
    forget_undated(map);
    jit_file_forget_names(&map->lines.file);
    map->lines.counted_from = map->lines.counted_to = 0;
    map->lines.file.problem = NULL;
    map->sizes.count = 0;
}

/* Returns whether the lines that were there before still are. */
static bool look(struct perf_map *map, bool known_changed, struct jit_budget *budget)
{
    struct jit_file *file = &map->lines.file;
    struct size_span span = {.to_ns = (uint64_t)clock_ns(CLOCK_MONOTONIC)};
    struct stat status;
    if (fstat(file->fd, &status) < 0)
        return true;
    int64_t quiet_ns = clock_ns(CLOCK_REALTIME) - latest_write_ns(status.st_mtim);
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    span.from_ns = (uint64_t)(now - CLAMP(quiet_ns, 0, now));
    span.size = jit_file_usable_size(status.st_size);

    bool touched = memcmp(&status.st_mtim, &map->modified, sizeof map->modified) != 0;
    bool changed = known_changed;
    if (changed || touched || span.size != file->size) {
        uint64_t latest = fingerprint(file, span.size, budget);
        changed = changed || span.size < file->size ||
                  fingerprint(file, file->size, budget) != map->fingerprint ||
                  (span.size == file->size && has_not_grown(file));
        map->fingerprint = latest;
    }
    if (changed) {
        /* A file that is moved into place keeps its timestamp. */
        span.from_ns = known_changed ? (uint64_t)now : MAX(span.from_ns, map->looked_ns);
        start_afresh(map, span.from_ns);
    }
    file->size = span.size;
    map->modified = status.st_mtim;
    map->looked_ns = span.to_ns;
    size_history_add(&map->sizes, span);
    return !changed;
}

struct perf_map *perf_map_new(int fd)
{
    struct perf_map *map = g_new0(struct perf_map, 1);
    jit_file_init(&map->lines.file, fd);
    return map;
}

void perf_map_shed(struct perf_map *map)
{
    map_index_clear(&map->index);
    forget_undated(map);
    forget_former(map);
    jit_file_forget_names(&map->lines.file);
}

void perf_map_free(struct perf_map *map)
{
    if (!map)
        return;
    perf_map_shed(map);
    jit_file_clear(&map->lines.file);
    g_free(map);
}

void perf_map_replace(struct perf_map *map, int fd, struct jit_budget *budget)
{
    close_fd(&map->lines.file.fd);
    map->lines.file.fd = fd;
    look(map, true, budget);
    map->sizes_valid_from_ns = map->looked_ns + HANDOVER_NS;
}

void perf_map_refresh(struct perf_map *map, struct jit_budget *budget)
{
    look(map, false, budget);
}

static struct size_bounds size_at(struct perf_map *map, struct jit_moment moment,
                                  struct jit_budget *budget)
{
    bool stamped = moment.map_bytes >= 0 && moment.monotonic_ns >= map->sizes_valid_from_ns;
    uint64_t size = (uint64_t)moment.map_bytes;
    if (moment.monotonic_ns > map->looked_ns && (!stamped || size > map->lines.file.size))
        look(map, false, budget);
    if (moment.monotonic_ns < map->former.until_ns)
        return (struct size_bounds){0, map->lines.file.size};
    if (map->former.until_ns) {
        forget_former(map);
        map->former.until_ns = 0;
    }
    if (stamped && size <= map->lines.file.size)
        return (struct size_bounds){size, size};
    return size_history_at(&map->sizes, moment.monotonic_ns);
}

static uint64_t range_bytes(const struct perf_map *map)
{
    return map_index_bytes(&map->index) + map->undated.table.bytes + map->former.table.bytes;
}

static bool read_undated(struct perf_map *map, struct size_bounds size, struct jit_budget *budget)
{
    struct undated_lines *undated = &map->undated;
    if (undated->from != map->index.high || undated->reached > size.most) {
        forget_undated(map);
        undated->from = undated->cursor = map->index.high;
    }
    if (size.most - size.least > UNDATED_MAX_BYTES)
        return false;
    uint64_t room = memory_for_ranges(budget);
    while (undated->reached < size.most && undated->cursor < size.most) {
        if (budget->work <= 0 || !budget->may_search || range_bytes(map) >= room)
            return false;
        struct line_walk walk;
        walk_forwards(&walk, &map->lines, &undated->cursor, size.most, budget);
        for (struct code_range range; range_bytes(map) < room && next_line(&walk, &range);)
            budget->work -= (int64_t)(range_table_merge(&undated->table, range) * JIT_RANGE_WORK);
        if (walk.stuck || undated->cursor == size.most)
            undated->reached = size.most;
    }
    return true;
}

/* Whether every line that can have named address at that time agrees on *found. */
static bool find_line(struct perf_map *map, uint64_t address, struct size_bounds size,
                      struct jit_budget *budget, struct code_range *found)
{
    if (!map_index_advance(&map->index, &map->lines, size.least, budget) ||
        !map_index_find(&map->index, &map->lines, address, budget, found) || !found->name_length)
        return false;
    /* Samples from two CPUs can disagree on the order: a line may have been applied too soon. */
    if (found->name_at >= size.least && found->name_at < map->index.high)
        return false;
    if (size.least == size.most) {
        if (map->undated.table.blocks)
            forget_undated(map);
        return true;
    }
    if (!read_undated(map, size, budget))
        return false;
    const struct code_range *rival = range_table_find(&map->undated.table, address);
    return !rival || same_name(rival, found);
}

static bool former_agrees(const struct former_map *former, uint64_t address,
                          const struct code_range *found)
{
    if (!former->until_ns)
        return true;
    const struct code_range *rival = range_table_find(&former->table, address);
    return former->is_whole && (!rival || same_name(rival, found));
}

const char *perf_map_find(struct perf_map *map, uint64_t address, struct jit_moment moment,
                          struct jit_budget *budget)
{
    struct size_bounds size = size_at(map, moment, budget);
    int64_t work = budget->work;
    struct code_range found;
    bool certain = find_line(map, address, size, budget, &found);
    if (range_bytes(map) > memory_for_ranges(budget)) {
        forget_undated(map);
        forget_former(map);
    }
    /* What was just read may be another map's, if it was rewritten since the refresh. */
    if (budget->work != work && !look(map, false, budget)) {
        forget_former(map);
        return NULL;
    }
    if (!certain || !former_agrees(&map->former, address, &found))
        return NULL;
    const char *name = jit_file_name(&map->lines.file, &found, budget);
    if (!name && look(map, false, budget) && budget->work > 0)
        look(map, true, budget);
    return name;
}

const struct jit_file *perf_map_file(const struct perf_map *map)
{
    return &map->lines.file;
}

uint64_t perf_map_bytes(const struct perf_map *map)
{
    return sizeof *map + range_bytes(map) + map->lines.file.name_bytes;
}
