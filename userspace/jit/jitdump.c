#include "jit/jitdump.h"

#include <sys/stat.h>

#include "base/clock.h"

struct jitdump {
    struct jit_file file;
    struct range_table table;
    uint64_t cursor;      /* the next record; 0 before the header is read */
    uint64_t kept_from;   /* earlier ranges may have been dropped for room */
    uint64_t next_ns;     /* that record's time, if it was too early for it */
    uint64_t wanted_size; /* nothing more can be read until the file has this size */
    bool is_broken;
};

struct jitdump *jitdump_new(int fd)
{
    struct jitdump *dump = g_new0(struct jitdump, 1);
    jit_file_init(&dump->file, fd);
    jitdump_refresh(dump);
    return dump;
}

void jitdump_free(struct jitdump *dump)
{
    if (!dump)
        return;
    range_table_clear(&dump->table);
    jit_file_clear(&dump->file);
    g_free(dump);
}

void jitdump_rewind(struct jitdump *dump)
{
    range_table_clear(&dump->table);
    jit_file_forget_names(&dump->file);
    dump->file.problem = NULL;
    *dump = (struct jitdump){.file = dump->file};
}

void jitdump_refresh(struct jitdump *dump)
{
    struct stat status;
    if (fstat(dump->file.fd, &status) < 0)
        return;
    uint64_t size = jit_file_usable_size(status.st_size);
    if (size < dump->file.size)
        jitdump_rewind(dump);
    dump->file.size = size;
}

/* Records that cannot be reached may rename any address. */
static void give_up(struct jitdump *dump, const char *problem)
{
    range_table_clear(&dump->table);
    dump->file.bad_records++;
    dump->file.problem = problem;
    dump->is_broken = true;
}

static void read_header(struct jitdump *dump, struct jit_budget *budget)
{
    char header[JITDUMP_HEADER_BYTES];
    if (jit_file_read(&dump->file, 0, header, sizeof header, budget) < sizeof header) {
        dump->wanted_size = dump->file.size + 1;
        return;
    }
    uint32_t first_record = 0;
    const char *problem = jitdump_parse_header(header, &first_record);
    if (problem)
        give_up(dump, problem);
    dump->wanted_size = dump->cursor = first_record;
}

static void move(struct jitdump *dump, const struct jit_entry *entry)
{
    if (!entry->size)
        return;
    const struct code_range *old = range_table_find(&dump->table, entry->moved_from);
    struct code_range moved =
        old && old->start == entry->moved_from ? *old : (struct code_range){0};
    moved.start = entry->start;
    moved.size = entry->size;
    range_table_erase(&dump->table, entry->moved_from, entry->moved_from + entry->size);
    range_table_put(&dump->table, moved);
}

static void make_room(struct jitdump *dump, struct jit_budget *budget)
{
    uint64_t room = memory_for_ranges(budget);
    if (dump->table.bytes <= room)
        return;
    budget->work -= (int64_t)dump->table.bytes / 4;
    dump->kept_from = range_table_shrink(&dump->table, room / 8 * 7, dump->kept_from, dump->cursor);
    dump->file.problem = "has more ranges than fit in memory, so the oldest unused ones have "
                         "lost their names; raise memory";
}

/* Whether the record can be applied; if not, notes what to wait for. */
static bool is_due(struct jitdump *dump, enum jit_entry_kind kind, const struct jit_entry *entry,
                   uint64_t monotonic_ns)
{
    if (kind == JIT_ENTRY_CORRUPT) {
        give_up(dump, "has a record of an impossible size");
    } else if (dump->cursor + entry->record_bytes > dump->file.size) {
        dump->wanted_size = dump->cursor + entry->record_bytes;
    } else if (kind == JIT_ENTRY_IGNORED || kind == JIT_ENTRY_BAD ||
               entry->monotonic_ns <= monotonic_ns) {
        return true;
    } else if (entry->monotonic_ns > (uint64_t)(clock_ns(CLOCK_MONOTONIC) + NS_PER_S)) {
        give_up(dump, "is not timed by this host's CLOCK_MONOTONIC");
    } else {
        dump->next_ns = entry->monotonic_ns;
    }
    return false;
}

static void read_records(struct jitdump *dump, uint64_t monotonic_ns, struct jit_budget *budget)
{
    char buffer[JIT_CHUNK_BYTES / 4];
    uint64_t from = dump->cursor;
    size_t length = MIN(dump->file.size - from, sizeof buffer);
    uint64_t to = from + jit_file_read(&dump->file, from, buffer, length, budget);
    dump->next_ns = 0;
    while (dump->cursor <= to) {
        struct jit_entry entry = {0};
        enum jit_entry_kind kind =
            jitdump_parse_record(buffer + (dump->cursor - from), to - dump->cursor, &entry);
        if (kind == JIT_ENTRY_INCOMPLETE) {
            if (to - from < sizeof buffer)
                dump->wanted_size = dump->file.size + 1;
            return;
        }
        if (!is_due(dump, kind, &entry, monotonic_ns))
            return;
        if (kind == JIT_ENTRY_LOAD)
            range_table_put(&dump->table,
                            range_of_entry(&entry, from + (uint64_t)(entry.name - buffer)));
        else if (kind == JIT_ENTRY_MOVE)
            move(dump, &entry);
        dump->file.bad_records += kind == JIT_ENTRY_BAD;
        dump->cursor += entry.record_bytes;
        budget->work -= JIT_RANGE_WORK;
        make_room(dump, budget);
    }
}

const char *jitdump_find(struct jitdump *dump, uint64_t address, uint64_t monotonic_ns,
                         struct jit_budget *budget)
{
    make_room(dump, budget);
    while (!dump->is_broken && dump->next_ns <= monotonic_ns &&
           dump->wanted_size <= dump->file.size) {
        if (budget->work <= 0)
            return NULL;
        if (dump->cursor)
            read_records(dump, monotonic_ns, budget);
        else
            read_header(dump, budget);
    }
    struct code_range *range = range_table_find(&dump->table, address);
    if (!range || !range->name_length)
        return NULL;
    range->used = true;
    return jit_file_name(&dump->file, range, budget);
}

bool jitdump_is_ahead(const struct jitdump *dump)
{
    return dump->next_ns != 0;
}

const struct jit_file *jitdump_file(const struct jitdump *dump)
{
    return &dump->file;
}

uint64_t jitdump_bytes(const struct jitdump *dump)
{
    return sizeof *dump + dump->table.bytes + dump->file.name_bytes;
}
