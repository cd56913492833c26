/* The lines of a perf map and the records of a jitdump. Pure functions, safe on any bytes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    JIT_NAME_MAX = 1024,               /* longer names are cut */
    JIT_HEAD_MAX = JIT_NAME_MAX + 128, /* no more of a line or record than this is looked at */
    JITDUMP_HEADER_BYTES = 40,
};

enum jit_entry_kind {
    JIT_ENTRY_BAD,
    JIT_ENTRY_IGNORED, /* a blank line, or a record that names nothing */
    JIT_ENTRY_LOAD,
    JIT_ENTRY_MOVE,
    JIT_ENTRY_INCOMPLETE, /* more bytes are needed */
    JIT_ENTRY_CORRUPT,    /* the next record cannot be found */
};

struct jit_entry {
    uint64_t start;
    uint32_t size;
    const char *name; /* within the input, not terminated */
    size_t name_length;
    /* Only in a jitdump: */
    uint64_t moved_from;
    uint64_t monotonic_ns;
    uint32_t record_bytes;
};

/* line has no newline. */
enum jit_entry_kind perf_map_parse_line(const char *line, size_t length, struct jit_entry *entry);

/* Returns what is wrong with it, or NULL and the offset of the first record. */
const char *jitdump_parse_header(const char header[JITDUMP_HEADER_BYTES], uint32_t *first_record);

/* Needs the whole record, or its first JIT_HEAD_MAX bytes. */
enum jit_entry_kind jitdump_parse_record(const char *bytes, size_t length, struct jit_entry *entry);
