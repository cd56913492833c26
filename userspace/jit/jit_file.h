/* What a perf map and a jitdump share: names stay in the file until a sample needs them. */
#pragma once

#include <glib.h>

#include "jit/jit_formats.h"
#include "jit/range_table.h"

enum {
    JIT_CHUNK_BYTES = 64 * 1024,
    JIT_RANGE_WORK = 32, /* visiting a range costs about as much as reading this many bytes */
};

/* What one look-up may spend on one file. */
struct jit_budget {
    int64_t work;    /* in bytes read; counts down */
    bool may_search; /* false when what is left is kept for following the file's growth */
    uint64_t memory;
};

static inline uint64_t memory_for_names(const struct jit_budget *budget)
{
    return budget->memory / 4;
}

/* Leaves a margin, as a table is measured only after it has grown. */
static inline uint64_t memory_for_ranges(const struct jit_budget *budget)
{
    return budget->memory / 16 * 11;
}

struct jit_file {
    int fd;
    uint64_t size; /* when last looked at */
    uint64_t bad_records;
    const char *problem; /* static, and reads on from the file's name */
    GHashTable *names;   /* by offset */
    uint64_t name_bytes;
};

/* Takes fd. */
void jit_file_init(struct jit_file *file, int fd);
void jit_file_clear(struct jit_file *file);
void jit_file_forget_names(struct jit_file *file);

/* The size of a file, as far as a range can point into it. */
uint64_t jit_file_usable_size(int64_t size);

/* Returns how many bytes it got. */
size_t jit_file_read(const struct jit_file *file, uint64_t offset, char *buffer, size_t length,
                     struct jit_budget *budget);

uint64_t jit_hash(uint64_t seed, const char *bytes, size_t length);
struct code_range range_of_entry(const struct jit_entry *entry, uint64_t name_at);

/* Valid until the next call. NULL if the file no longer holds that name. */
const char *jit_file_name(struct jit_file *file, const struct code_range *range,
                          const struct jit_budget *budget);
