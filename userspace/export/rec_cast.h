/* Which threads a copy needs besides the selected ones, to explain their waits. */
#pragma once

#include "analysis/view.h"

/* Both are by thread number. */
typedef struct rec_cast {
    bool *followed; /* the selected threads, and the processes that woke them, hop by hop */
    bool *sampled;  /* those, and the processes that held a CPU while they waited */
} rec_cast_t;

struct rec_cast rec_cast_of(const struct view *view);
void rec_cast_clear(struct rec_cast *cast);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rec_cast_t, rec_cast_clear)
