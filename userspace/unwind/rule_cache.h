/* The daemon's side of the unwind rules that it shares with the kernel, which reads them meanwhile.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "unwind_cache.h"

struct rule_cache;

/* slots is a power of two; rules has UNWIND_RULES entries. Both start as zeros. */
struct rule_cache *rule_cache_new(struct unwind_line *lines, uint32_t slots,
                                  struct unwind_rule *rules);
void rule_cache_free(struct rule_cache *cache);

/* What the kernel would find for a frame in a file; NULL if nothing. */
const struct unwind_rule *rule_cache_find(const struct rule_cache *cache, uint64_t frame);

/* Stores the rows of frame's page, over other lines if it must, and returns frame's rule. */
const struct unwind_rule *rule_cache_learn(struct rule_cache *cache, uint64_t frame,
                                           const struct unwind_row *rows, size_t count);
