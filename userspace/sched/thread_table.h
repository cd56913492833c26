/* Threads by tid, in two steps and no hashing, since every event looks one up. */
#pragma once

#include <glib.h>

#include "sched_events.h"

enum {
    TIDS_PER_LEAF = 256
};

struct thread;

/* Empty when zeroed. */
struct thread_table {
    struct thread_leaf {
        __u32 count;
        struct thread *threads[TIDS_PER_LEAF];
    } * leaves[THREAD_LIMIT / TIDS_PER_LEAF];
};

static inline struct thread *thread_table_find(const struct thread_table *table, __u32 tid)
{
    const struct thread_leaf *leaf = table->leaves[tid / TIDS_PER_LEAF];
    return leaf ? leaf->threads[tid % TIDS_PER_LEAF] : NULL;
}

static inline void thread_table_add(struct thread_table *table, __u32 tid, struct thread *thread)
{
    struct thread_leaf **leaf = &table->leaves[tid / TIDS_PER_LEAF];
    if (!*leaf)
        *leaf = g_new0(struct thread_leaf, 1);
    (*leaf)->count++;
    (*leaf)->threads[tid % TIDS_PER_LEAF] = thread;
}

static inline void thread_table_remove(struct thread_table *table, __u32 tid)
{
    struct thread_leaf **leaf = &table->leaves[tid / TIDS_PER_LEAF];
    (*leaf)->threads[tid % TIDS_PER_LEAF] = NULL;
    if (--(*leaf)->count == 0)
        g_clear_pointer(leaf, g_free);
}

/* The first thread from *tid on, or NULL; *tid is left past it. Threads may be removed meanwhile.
 */
static inline struct thread *thread_table_next(const struct thread_table *table, __u32 *tid)
{
    while (*tid < THREAD_LIMIT) {
        struct thread *thread = thread_table_find(table, *tid);
        *tid = table->leaves[*tid / TIDS_PER_LEAF] ? *tid + 1 : (*tid | (TIDS_PER_LEAF - 1)) + 1;
        if (thread)
            return thread;
    }
    return NULL;
}
