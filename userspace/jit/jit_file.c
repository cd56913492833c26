#include "jit/jit_file.h"

#include <string.h>

#include "base/fd.h"

enum {
    NAME_OVERHEAD = 56, /* its slot in the table, and the allocator's header */
    READ_WORK = 512,
};

void jit_file_init(struct jit_file *file, int fd)
{
    *file = (struct jit_file){.fd = fd, .names = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
}

void jit_file_clear(struct jit_file *file)
{
    close_fd(&file->fd);
    g_hash_table_destroy(file->names);
}

void jit_file_forget_names(struct jit_file *file)
{
    g_hash_table_remove_all(file->names);
    file->name_bytes = 0;
}

uint64_t jit_file_usable_size(int64_t size)
{
    return (uint64_t)MIN(size, INT64_C(1) << 47);
}

size_t jit_file_read(const struct jit_file *file, uint64_t offset, char *buffer, size_t length,
                     struct jit_budget *budget)
{
    budget->work -= READ_WORK + (int64_t)length;
    ssize_t got = pread(file->fd, buffer, length, (off_t)offset);
    return got > 0 ? (size_t)got : 0;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ hash >> 32;
}

/* Eight bytes a step, since every name in a file passes through here. */
uint64_t jit_hash(uint64_t seed, const char *bytes, size_t length)
{
    uint64_t hash = mix(seed, length);
    uint64_t word = 0;
    for (; length >= sizeof word; bytes += sizeof word, length -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = mix(hash, word);
    }
    for (word = 0; length; length--)
        word = word << 8 | (uint8_t)*bytes++;
    return mix(hash, word);
}

struct code_range range_of_entry(const struct jit_entry *entry, uint64_t name_at)
{
    return (struct code_range){
        .start = entry->start,
        .size = entry->size,
        .name_hash = (uint32_t)jit_hash(0, entry->name, entry->name_length),
        .name_at = name_at,
        .name_length = entry->name_length,
    };
}

const char *jit_file_name(struct jit_file *file, const struct code_range *range,
                          const struct jit_budget *budget)
{
    gpointer key = GSIZE_TO_POINTER(range->name_at);
    const char *known = g_hash_table_lookup(file->names, key);
    if (known)
        return known;

    size_t length = range->name_length;
    g_autofree char *name = g_malloc0(length + 1);
    if (pread(file->fd, name, length, (off_t)range->name_at) != (ssize_t)length ||
        (uint32_t)jit_hash(0, name, length) != range->name_hash)
        return NULL;
    if (file->name_bytes + length + NAME_OVERHEAD > memory_for_names(budget))
        jit_file_forget_names(file);
    file->name_bytes += length + NAME_OVERHEAD;
    g_hash_table_insert(file->names, key, name);
    return g_steal_pointer(&name);
}
