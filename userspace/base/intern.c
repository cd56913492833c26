#include "base/intern.h"

#include <string.h>

enum {
    FIRST_SLOTS = 16
};

struct intern {
    size_t key_size;
    uint64_t seed; /* profiled processes choose some keys, and must not choose their slots */
    GByteArray *keys;
    GArray *ends; /* with INTERN_ANY_SIZE, of each key by number; 0 comes first */
    uint32_t count;
    uint32_t last; /* the number that the last addition gave */
    /*
     * Open addressing. The bits of a slot that are in mask hold a number; the others hold more of
     * the key's hash, which spares most probes the cache miss of comparing keys.
     */
    uint32_t *slots;
    uint32_t mask;
};

struct intern *intern_new(size_t key_size)
{
    struct intern *table = g_new0(struct intern, 1);
    table->key_size = key_size;
    table->seed = (uint64_t)g_random_int() << 32 | g_random_int();
    table->keys = g_byte_array_sized_new(1);
    table->ends = g_array_set_size(g_array_new(false, true, sizeof(uint32_t)), 1);
    table->slots = g_new0(uint32_t, FIRST_SLOTS);
    table->mask = FIRST_SLOTS - 1;
    return table;
}

void intern_free(struct intern *table)
{
    if (!table)
        return;
    g_byte_array_unref(table->keys);
    g_array_unref(table->ends);
    g_free(table->slots);
    g_free(table);
}

uint32_t intern_count(const struct intern *table)
{
    return table->count;
}

static size_t end_of(const struct intern *table, uint32_t number)
{
    return table->key_size ? number * table->key_size
                           : g_array_index(table->ends, uint32_t, number);
}

const void *intern_key(const struct intern *table, uint32_t number)
{
    return table->keys->data + end_of(table, number - 1);
}

size_t intern_key_size(const struct intern *table, uint32_t number)
{
    return end_of(table, number) - end_of(table, number - 1);
}

size_t intern_memory_bytes(const struct intern *table)
{
    return sizeof(*table) + table->keys->len +
           ((size_t)table->ends->len + table->mask + 1) * sizeof(uint32_t);
}

static uint64_t mix(uint64_t value)
{
    unsigned __int128 product = (unsigned __int128)value * UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint32_t hash_of(const struct intern *table, const uint8_t *key, size_t size)
{
    uint64_t hash = table->seed + size;
    for (uint64_t word; size >= sizeof(word); key += sizeof(word), size -= sizeof(word)) {
        memcpy(&word, key, sizeof(word));
        hash = mix(hash ^ word);
    }
    uint64_t tail = 0;
    while (size--)
        tail = tail << 8 | *key++;
    return (uint32_t)mix(hash ^ tail);
}

static inline bool has_key(const struct intern *table, uint32_t number, const void *key,
                           size_t size)
{
    return intern_key_size(table, number) == size &&
           memcmp(intern_key(table, number), key, size) == 0;
}

/* The key's slot, or the empty one where it belongs. */
static uint32_t *slot_of(const struct intern *table, const void *key, size_t size, uint32_t hash)
{
    for (uint32_t at = hash;; at++) {
        uint32_t *slot = &table->slots[at & table->mask];
        uint32_t number = *slot & table->mask;
        if (!number || ((*slot ^ hash) <= table->mask && has_key(table, number, key, size)))
            return slot;
    }
}

static void grow(struct intern *table)
{
    table->mask = table->mask * 2 + 1;
    g_free(table->slots);
    table->slots = g_new0(uint32_t, (size_t)table->mask + 1);
    for (uint32_t number = 1; number <= table->count; number++) {
        const void *key = intern_key(table, number);
        size_t size = intern_key_size(table, number);
        uint32_t hash = hash_of(table, key, size);
        *slot_of(table, key, size, hash) = (hash & ~table->mask) | number;
    }
}

uint32_t intern_add_sized(struct intern *table, const void *key, size_t size)
{
    /* Keys tend to come again in the same order, as a stack's frames do. That spares two cache
     * misses. */
    if (table->last < table->count && has_key(table, table->last + 1, key, size))
        return ++table->last;
    uint32_t hash = hash_of(table, key, size);
    uint32_t *slot = slot_of(table, key, size, hash);
    if (*slot)
        return table->last = *slot & table->mask;

    g_byte_array_append(table->keys, key, size);
    if (!table->key_size)
        g_array_append_val(table->ends, table->keys->len);
    *slot = (hash & ~table->mask) | ++table->count;
    if (table->count > table->mask / 4 * 3)
        grow(table);
    return table->last = table->count;
}

uint32_t intern_add(struct intern *table, const void *key)
{
    return intern_add_sized(table, key, table->key_size);
}

uint32_t intern_find(const struct intern *table, const void *key)
{
    size_t size = table->key_size;
    return *slot_of(table, key, size, hash_of(table, key, size)) & table->mask;
}
