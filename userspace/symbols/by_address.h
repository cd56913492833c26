/* For arrays of structs that start with a uint64_t address. */
#pragma once

#include <stddef.h>
#include <stdint.h>

static inline int compare_addresses(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* How many of the sorted items have an address that is not above this one. */
static inline size_t count_up_to(const void *items, size_t count, size_t item_size,
                                 uint64_t address)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_addresses((const char *)items + middle * item_size, &address) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
