/* Names of frames in files, kept from one window to the next so that a quiet host reads no ELF. */
#pragma once

#include "symbols/elf_reader.h"

struct name_cache;

struct name_cache *name_cache_new(void);
void name_cache_free(struct name_cache *cache);
size_t name_cache_bytes(const struct name_cache *cache);

/* Forgets the names that were not used since the last call. */
void name_cache_age(struct name_cache *cache);

void name_cache_add(struct name_cache *cache, uint64_t frame, const struct elf_name *name);
/* Of a frame from before the last name_cache_age(). The name is valid until the next. */
bool name_cache_recall(struct name_cache *cache, uint64_t frame, struct elf_name *name);
