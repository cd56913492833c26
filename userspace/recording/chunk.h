/* A recording as a container: its preamble, then checksummed chunks. */
#pragma once

#include <glib.h>

#include "recording/wire.h"

/* The numbers are part of the format. A kind of definition refers only to itself and lower ones. */
enum chunk_type {
    CHUNK_HEADER = 1,
    CHUNK_MARK = 2,

    CHUNK_STRINGS = 16,
    CHUNK_CGROUPS,
    CHUNK_THREADS,
    CHUNK_MODULES,
    CHUNK_LOCATIONS,
    CHUNK_STACKS,

    CHUNK_SAMPLES = 64,
    CHUNK_ACTIVITIES,
    CHUNK_WAITS,
    CHUNK_CPU_ACTIVITIES,
    CHUNK_GAPS,
    CHUNK_REMARKS,
    CHUNK_BLOCKS,
    CHUNK_STEALS,
    CHUNK_EXTRA_SAMPLES,
    CHUNK_TRACED,
    CHUNK_SCHED_EVENTS, /* not made of records: see event_log.h */

    CHUNK_SUMMARIES = 128, /* plus the group: see summary.h */
};

enum {
    DEFINITION_KINDS = CHUNK_STACKS - CHUNK_STRINGS + 1,
    EVENT_KINDS = CHUNK_SCHED_EVENTS - CHUNK_SAMPLES,
    SUMMARY_GROUPS = 61,
    SAMPLE_TRUNCATED = 1, /* in a sample's flags */
    /* In a block's flags. */
    BLOCK_TRUNCATED = 1,
    BLOCK_UNINTERRUPTIBLE = 2,
    BLOCK_ONGOING = 4,
    BLOCK_WAKER_TRUNCATED = 8,
    /* In the header's. */
    HEADER_SCHED = 1,
    HEADER_OFFCPU = 2,
    HEADER_PARTIAL = 4,
    THREAD_BYSTANDER = 1, /* in a thread's */
    FORMAT_VERSION = 1,
    PREAMBLE_BYTES = 32,
    CHUNK_HEADER_BYTES = 20,
    CHUNK_BYTES_MAX = 4 << 20,
};

/* Both are 0 until the recording is finished. */
struct seal {
    uint64_t length, last_mark;
};

void preamble_append(GString *out, struct seal seal);
bool preamble_read(int fd, const char *name, struct seal *seal, GError **error);

struct chunk {
    uint64_t offset, end;
    uint32_t type, encoding, size, checksum;
};

enum chunk_state {
    CHUNK_WHOLE,
    CHUNK_CUT_OFF,
    CHUNK_CORRUPT,
};

/* Compresses the payload where that pays. */
void chunk_append(GString *out, enum chunk_type type, const GString *payload);

/* Reads the header of the chunk at offset. Bytes from limit on do not count. */
enum chunk_state chunk_at(int fd, uint64_t offset, uint64_t limit, struct chunk *chunk);
/* The offset of the first intact chunk header after offset, or limit. */
uint64_t chunk_search(int fd, uint64_t offset, uint64_t limit);
/* The payload, held in buffer. It is bad if the chunk is corrupt or cannot be read. */
struct cursor chunk_load(int fd, const struct chunk *chunk, GByteArray *buffer);

/* Writes all of bytes, or sets errno. */
bool write_at(int fd, const GString *bytes, uint64_t offset);
