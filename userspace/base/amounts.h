/* Arithmetic on amounts that must not wrap. */
#pragma once

#include <stdint.h>

/* By how much amount exceeds other, or 0. */
static inline uint64_t excess_of(uint64_t amount, uint64_t other)
{
    return amount > other ? amount - other : 0;
}

/* amount * part / whole, rounded; never more than amount, and 0 of a whole of 0. */
static inline uint64_t share_of(uint64_t amount, uint64_t part, uint64_t whole)
{
    if (part >= whole)
        return whole ? amount : 0;
    return (uint64_t)(((unsigned __int128)amount * part + whole / 2) / whole);
}
