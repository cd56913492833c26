/* What a report's reader should know about its data, for a file that is read without stderr. */
#pragma once

#include "analysis/view.h"
#include "base/array.h"

typedef struct caveats {
    GPtrArray *notes; /* sentences, of any bytes */
    GArray *gaps;     /* struct range: times without data, oldest first */
} caveats_t;

static inline struct caveats caveats_new(void)
{
    return (struct caveats){g_ptr_array_new_with_free_func(g_free), array_of(struct range)};
}

static inline void caveats_clear(struct caveats *caveats)
{
    g_ptr_array_unref(caveats->notes);
    g_array_unref(caveats->gaps);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(caveats_t, caveats_clear)
