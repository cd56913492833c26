#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/*
 * Of several names for the same code, a programmer knows the one with the lowest rank: it is
 * global, is no old version kept for compatibility, has the fewest leading underscores, and is
 * shortest.
 */
static inline uint64_t alias_rank(const char *name, bool global)
{
    size_t length = strcspn(name, "@");
    bool old_version = name[length] && name[length + 1] != '@';
    return (uint64_t)!global << 62 | (uint64_t)old_version << 61 |
           (uint64_t)(uint16_t)strspn(name, "_") << 32 | (uint32_t)length;
}
