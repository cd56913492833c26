#include "jit/jit_formats.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

enum {
    JITDUMP_MAGIC = 0x4A695444,
    JITDUMP_ARCH_TIMESTAMP = 1,
    JITDUMP_LOAD = 0,
    JITDUMP_MOVE = 1,
};

struct dump_header {
    uint32_t magic, version, size, machine, padding, pid;
    uint64_t timestamp, flags;
};

struct dump_prefix {
    uint32_t id, size;
    uint64_t timestamp;
};

struct dump_load {
    struct dump_prefix prefix;
    uint32_t pid, tid;
    uint64_t vma, address, size, index;
};

struct dump_move {
    struct dump_prefix prefix;
    uint32_t pid, tid;
    uint64_t vma, old_address, new_address, size, index;
};

static bool is_range(uint64_t start, uint64_t size)
{
    return size <= UINT32_MAX && size <= UINT64_MAX - start;
}

static bool set_range(struct jit_entry *entry, uint64_t start, uint64_t size)
{
    entry->start = start;
    entry->size = (uint32_t)size;
    return is_range(start, size);
}

static bool set_name(struct jit_entry *entry, const char *name, size_t length)
{
    if (length > JIT_NAME_MAX) {
        const char *cut = g_utf8_find_prev_char(name, name + JIT_NAME_MAX + 1);
        length = cut ? (size_t)(cut - name) : 0;
    }
    entry->name = name;
    entry->name_length = length;
    return length > 0;
}

static const char *skip_blanks(const char *at, const char *end)
{
    while (at < end && (*at == ' ' || *at == '\t'))
        at++;
    return at;
}

/* Reads a number and the blanks after it. strtoull needs a terminator, and is far slower. */
static bool take_hex(const char **text, const char *end, uint64_t *value)
{
    const char *at = *text;
    if (end - at > 2 && at[0] == '0' && (at[1] == 'x' || at[1] == 'X'))
        at += 2;
    const char *digits = at;
    uint64_t number = 0;
    for (; at < end && g_ascii_isxdigit(*at); at++) {
        if (number >> 60)
            return false;
        number = number << 4 | (uint64_t)((*at & 15) + (*at >> 6) * 9);
    }
    *value = number;
    *text = skip_blanks(at, end);
    return at > digits && *text > at;
}

enum jit_entry_kind perf_map_parse_line(const char *line, size_t length, struct jit_entry *entry)
{
    const char *end = line + MIN(length, JIT_HEAD_MAX);
    if (end > line && end[-1] == '\r')
        end--;
    const char *at = skip_blanks(line, end);
    if (at == end)
        return JIT_ENTRY_IGNORED;
    uint64_t start = 0;
    uint64_t size = 0;
    bool good = take_hex(&at, end, &start) && take_hex(&at, end, &size) &&
                set_range(entry, start, size) && !memchr(at, '\0', (size_t)(end - at)) &&
                set_name(entry, at, (size_t)(end - at));
    return good ? JIT_ENTRY_LOAD : JIT_ENTRY_BAD;
}

const char *jitdump_parse_header(const char header[JITDUMP_HEADER_BYTES], uint32_t *first_record)
{
    struct dump_header fields;
    G_STATIC_ASSERT(sizeof fields == JITDUMP_HEADER_BYTES);
    memcpy(&fields, header, sizeof fields);
    if (fields.magic != JITDUMP_MAGIC || fields.size < sizeof fields)
        return "has no jitdump header";
    if (fields.version != 1 && fields.version != 2)
        return "has an unknown version";
    if (fields.flags & JITDUMP_ARCH_TIMESTAMP)
        return "is timed by the processor's counter; unset JITDUMP_USE_ARCH_TIMESTAMP";
    *first_record = fields.size;
    return NULL;
}

static enum jit_entry_kind parse_load(const char *bytes, size_t length, struct jit_entry *entry)
{
    struct dump_load load;
    if (length < sizeof load)
        return JIT_ENTRY_BAD;
    memcpy(&load, bytes, sizeof load);
    const char *name = bytes + sizeof load;
    size_t name_length = strnlen(name, length - sizeof load);
    bool good = sizeof load + name_length < entry->record_bytes &&
                set_range(entry, load.address, load.size) && set_name(entry, name, name_length);
    return good ? JIT_ENTRY_LOAD : JIT_ENTRY_BAD;
}

static enum jit_entry_kind parse_move(const char *bytes, size_t length, struct jit_entry *entry)
{
    struct dump_move move;
    if (length < sizeof move)
        return JIT_ENTRY_BAD;
    memcpy(&move, bytes, sizeof move);
    entry->moved_from = move.old_address;
    bool good =
        is_range(move.old_address, move.size) && set_range(entry, move.new_address, move.size);
    return good ? JIT_ENTRY_MOVE : JIT_ENTRY_BAD;
}

enum jit_entry_kind jitdump_parse_record(const char *bytes, size_t length, struct jit_entry *entry)
{
    struct dump_prefix prefix;
    if (length < sizeof prefix)
        return JIT_ENTRY_INCOMPLETE;
    memcpy(&prefix, bytes, sizeof prefix);
    if (prefix.size < sizeof prefix)
        return JIT_ENTRY_CORRUPT;
    size_t head = MIN(prefix.size, JIT_HEAD_MAX);
    if (length < head)
        return JIT_ENTRY_INCOMPLETE;
    entry->record_bytes = prefix.size;
    entry->monotonic_ns = prefix.timestamp;
    if (prefix.id == JITDUMP_LOAD)
        return parse_load(bytes, head, entry);
    return prefix.id == JITDUMP_MOVE ? parse_move(bytes, head, entry) : JIT_ENTRY_IGNORED;
}
