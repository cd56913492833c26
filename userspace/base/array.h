#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define array_of(type) g_array_new(false, false, sizeof(type))

/* Of uint32_t, for array_number_at(). */
#define array_of_numbers() g_array_new(false, true, sizeof(uint32_t))

/* Grows the array with zeros to reach index. */
static inline uint32_t *array_number_at(GArray *numbers, uint32_t index)
{
    if (index >= numbers->len)
        g_array_set_size(numbers, index + 1);
    return &g_array_index(numbers, uint32_t, index);
}

/* Points item at each element of a GArray, which must not grow meanwhile. */
// NOLINTBEGIN(bugprone-macro-parentheses): type and item are declared here
#define array_each(type, item, array)                          \
    for (type *item = (type *)(void *)(array)->data,           \
              *item##_end = item ? item + (array)->len : NULL; \
         item != item##_end; item++)
// NOLINTEND(bugprone-macro-parentheses)
