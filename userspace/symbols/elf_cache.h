/* The files that the child holds, and what it sheds to stay within its memory. */
#pragma once

#include "symbols/elf_object.h"

struct elf_cache;

/* Borrows statm, a descriptor of /proc/self/statm. */
struct elf_cache *elf_cache_new(uint64_t memory_bytes, int statm);

/* Room beyond memory_bytes, for what is only quicker to keep. */
void elf_cache_set_loan(struct elf_cache *cache, uint64_t bytes);

/* Takes object. */
void elf_cache_add(struct elf_cache *cache, uint64_t id, struct elf_object *object);
void elf_cache_remove(struct elf_cache *cache, uint64_t id);

/* Makes a file the current one, which is never shed. NULL if it was. */
struct elf_object *elf_cache_use(struct elf_cache *cache, uint64_t id);

/* Whether the current file's DWARF has room. */
bool elf_cache_admit_dwarf(struct elf_cache *cache);

/* To be called between steps of work. It costs little while memory has not grown. */
void elf_cache_enforce(struct elf_cache *cache);

/* Gives back all that costs only page faults to get again. */
void elf_cache_rest(struct elf_cache *cache);
