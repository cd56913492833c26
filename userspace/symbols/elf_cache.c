#include "symbols/elf_cache.h"

#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    /* Adding up the heap is slow, so it waits until that has grown by this much. */
    HEAP_STEP = 128 << 10,
    /* Each is up to three mappings, and a process may have 65,530. */
    MAX_FILES = 4096,
    /* Inflating is slow, so a file keeps its room for this long after its last use. */
    INFLATED_KEPT_S = 30,
    /* For this long after its last use, a file's symbols and rules come before any DWARF cache. */
    BUSY_S = 2,
};

struct cached {
    uint64_t id;
    GList link;
    struct elf_object *object;
    int64_t used_ns;
    uint64_t inflated_bytes;
    bool has_pages;
};

struct resident {
    uint64_t anonymous;
    uint64_t mapped;
};

struct elf_cache {
    uint64_t memory_bytes;
    uint64_t heap_bytes;
    uint64_t loan_bytes; /* on top of both */
    uint64_t inflated_bytes;
    int statm;
    struct resident checked; /* after the heap was last added up, and pages last dropped */
    GHashTable *by_id;
    GQueue by_use; /* the current file is at the head */
};

struct elf_cache *elf_cache_new(uint64_t memory_bytes, int statm)
{
    struct elf_cache *cache = g_new0(struct elf_cache, 1);
    cache->memory_bytes = memory_bytes;
    cache->statm = statm;
    cache->heap_bytes = memory_bytes / 8 * 7; /* the rest is for mapped pages */
    cache->by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
    /* A fixed threshold: large blocks always go back to the kernel when they are freed. */
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    return cache;
}

void elf_cache_set_loan(struct elf_cache *cache, uint64_t bytes)
{
    if (bytes < cache->loan_bytes)
        cache->checked.anonymous = 0;
    cache->loan_bytes = bytes;
}

static void forget(struct elf_cache *cache, struct cached *file)
{
    cache->inflated_bytes -= file->inflated_bytes;
    g_hash_table_remove(cache->by_id, &file->id);
    g_queue_unlink(&cache->by_use, &file->link);
    elf_object_free(file->object);
    g_free(file);
}

void elf_cache_remove(struct elf_cache *cache, uint64_t id)
{
    struct cached *file = g_hash_table_lookup(cache->by_id, &id);
    if (file)
        forget(cache, file);
}

void elf_cache_add(struct elf_cache *cache, uint64_t id, struct elf_object *object)
{
    elf_cache_remove(cache, id);
    if (cache->by_use.length == MAX_FILES)
        forget(cache, cache->by_use.tail->data);
    struct cached *file = g_new(struct cached, 1);
    *file = (struct cached){.id = id,
                            .link.data = file,
                            .object = object,
                            .used_ns = clock_ns(CLOCK_MONOTONIC),
                            .has_pages = true};
    g_hash_table_insert(cache->by_id, &file->id, file);
    g_queue_push_head_link(&cache->by_use, &file->link);
}

struct elf_object *elf_cache_use(struct elf_cache *cache, uint64_t id)
{
    struct cached *file = g_hash_table_lookup(cache->by_id, &id);
    if (!file)
        return NULL;
    g_queue_unlink(&cache->by_use, &file->link);
    g_queue_push_head_link(&cache->by_use, &file->link);
    file->used_ns = clock_ns(CLOCK_MONOTONIC);
    file->has_pages = true;
    return file->object;
}

static uint64_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* What there is to shed, in the order in which it goes. */
enum loss {
    LOSE_IDLE_FILE,
    LOSE_DWARF_CACHE,
    LOSE_PLAIN_FILE,
    LOSE_ANY_FILE,
    LOSSES
};

static bool lose(struct elf_cache *cache, struct cached *file, enum loss loss)
{
    const struct cached *current = cache->by_use.head->data;
    if (loss == LOSE_DWARF_CACHE)
        return elf_object_drop_dwarf_cache(file->object);
    if (file == current || (loss != LOSE_ANY_FILE && file->inflated_bytes) ||
        (loss == LOSE_IDLE_FILE && clock_ns(CLOCK_MONOTONIC) - file->used_ns < BUSY_S * NS_PER_S))
        return false;
    forget(cache, file);
    return true;
}

/* The least recently used files lose first. */
static void shed(struct elf_cache *cache, uint64_t target)
{
    bool over = heap_in_use() > target;
    for (enum loss loss = 0; over && loss < LOSSES; loss++) {
        for (GList *link = cache->by_use.tail; over && link;) {
            struct cached *file = link->data;
            link = link->prev;
            if (lose(cache, file, loss))
                over = heap_in_use() > target;
        }
    }
    malloc_trim(0);
}

bool elf_cache_admit_dwarf(struct elf_cache *cache)
{
    struct cached *current = cache->by_use.head->data;
    uint64_t needed = elf_object_inflated_bytes(current->object) - current->inflated_bytes;
    uint64_t room = cache->heap_bytes / 4 * 3;
    if (needed > room)
        return false;
    for (GList *link = cache->by_use.tail; cache->inflated_bytes + needed > room;) {
        struct cached *file = link->data;
        if (current->used_ns - file->used_ns < INFLATED_KEPT_S * NS_PER_S)
            return false;
        link = link->prev;
        if (file->inflated_bytes)
            forget(cache, file);
    }
    current->inflated_bytes += needed;
    cache->inflated_bytes += needed;
    if (needed)
        shed(cache, cache->heap_bytes + cache->loan_bytes - needed);
    return true;
}

/* Counting faults would not do: one can map a whole large folio. */
static struct resident measure(const struct elf_cache *cache)
{
    char text[128] = "";
    if (pread(cache->statm, text, sizeof(text) - 1, 0) <= 0)
        return (struct resident){0};
    char *field = text + strcspn(text, " ");
    uint64_t all = strtoull(field, &field, 10) * getpagesize();
    uint64_t mapped = strtoull(field, NULL, 10) * getpagesize();
    return (struct resident){all - mapped, mapped};
}

/* The files that have pages were all used since the last time, so they are at the head. */
static void drop_pages(struct elf_cache *cache)
{
    for (GList *link = cache->by_use.head; link; link = link->next) {
        struct cached *file = link->data;
        if (!file->has_pages)
            break;
        elf_object_drop_pages(file->object);
        file->has_pages = link == cache->by_use.head;
    }
    cache->checked.mapped = measure(cache).mapped;
}

void elf_cache_enforce(struct elf_cache *cache)
{
    struct resident now = measure(cache);
    uint64_t heap_bytes = cache->heap_bytes + cache->loan_bytes;
    cache->checked.anonymous = MIN(cache->checked.anonymous, now.anonymous);
    if (cache->by_use.head && now.anonymous > heap_bytes &&
        now.anonymous > cache->checked.anonymous + HEAP_STEP) {
        shed(cache, heap_bytes);
        now = measure(cache);
        cache->checked.anonymous = now.anonymous;
    }
    /* Pages have the room that the heap leaves, up to a quarter and the loan. */
    uint64_t room = cache->memory_bytes + cache->loan_bytes -
                    CLAMP(now.anonymous, cache->memory_bytes / 4 * 3, heap_bytes);
    if (now.mapped > cache->checked.mapped + room)
        drop_pages(cache);
}

void elf_cache_rest(struct elf_cache *cache)
{
    malloc_trim(0);
    drop_pages(cache);
}
