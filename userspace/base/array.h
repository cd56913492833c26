#pragma once

#include <glib.h>

#define array_of(type) g_array_new(false, false, sizeof(type))

/* Points item at each element of a GArray, which must not grow meanwhile. */
// NOLINTBEGIN(bugprone-macro-parentheses): type and item are declared here
#define array_each(type, item, array)                          \
    for (type *item = (type *)(void *)(array)->data,           \
              *item##_end = item ? item + (array)->len : NULL; \
         item != item##_end; item++)
// NOLINTEND(bugprone-macro-parentheses)
