#include "resolve/name_cache.h"

#include "base/array.h"
#include "base/intern.h"

struct cached_name {
    uint64_t function_offset;
    uint32_t first, count; /* of source_frames */
};

struct names {
    struct intern *frames;
    GArray *names;         /* struct cached_name, in the order of frames */
    GArray *source_frames; /* struct source_frame */
    GStringChunk *text;
    GHashTable *strings;
    size_t text_bytes;
};

struct name_cache {
    struct names young, old;
};

static struct names names_new(void)
{
    enum {
        TEXT_BLOCK_BYTES = 16384
    };
    return (struct names){
        .frames = intern_new(sizeof(uint64_t)),
        .names = array_of(struct cached_name),
        .source_frames = array_of(struct source_frame),
        .text = g_string_chunk_new(TEXT_BLOCK_BYTES),
        .strings = g_hash_table_new(g_str_hash, g_str_equal),
    };
}

static void names_clear(struct names *names)
{
    intern_free(names->frames);
    g_array_unref(names->names);
    g_array_unref(names->source_frames);
    g_string_chunk_free(names->text);
    g_hash_table_unref(names->strings);
}

struct name_cache *name_cache_new(void)
{
    struct name_cache *cache = g_new(struct name_cache, 1);
    *cache = (struct name_cache){names_new(), names_new()};
    return cache;
}

void name_cache_free(struct name_cache *cache)
{
    names_clear(&cache->young);
    names_clear(&cache->old);
    g_free(cache);
}

size_t name_cache_bytes(const struct name_cache *cache)
{
    const struct names *names = &cache->young;
    return intern_memory_bytes(names->frames) + names->names->len * sizeof(struct cached_name) +
           names->source_frames->len * sizeof(struct source_frame) + names->text_bytes;
}

void name_cache_age(struct name_cache *cache)
{
    names_clear(&cache->old);
    *cache = (struct name_cache){names_new(), cache->young};
}

static const char *keep_text(struct names *names, const char *text)
{
    char *kept = text ? g_hash_table_lookup(names->strings, text) : NULL;
    if (text && !kept) {
        kept = g_string_chunk_insert(names->text, text);
        g_hash_table_add(names->strings, kept);
        names->text_bytes += strlen(text) + 1 + 2 * sizeof(kept);
    }
    return kept;
}

void name_cache_add(struct name_cache *cache, uint64_t frame, const struct elf_name *name)
{
    struct names *names = &cache->young;
    if (intern_add(names->frames, &frame) <= names->names->len)
        return;
    struct cached_name cached = {name->function_offset, names->source_frames->len,
                                 name->frame_count};
    g_array_append_val(names->names, cached);
    for (const struct source_frame *from = name->frames; cached.count--; from++) {
        struct source_frame kept = {keep_text(names, from->function), keep_text(names, from->file),
                                    from->line};
        g_array_append_val(names->source_frames, kept);
    }
}

bool name_cache_recall(struct name_cache *cache, uint64_t frame, struct elf_name *name)
{
    const struct names *old = &cache->old;
    uint32_t index = intern_find(old->frames, &frame);
    if (!index)
        return false;
    const struct cached_name *cached = &g_array_index(old->names, struct cached_name, index - 1);
    *name = (struct elf_name){
        cached->function_offset,
        cached->count ? &g_array_index(old->source_frames, struct source_frame, cached->first)
                      : NULL,
        cached->count,
    };
    return true;
}
