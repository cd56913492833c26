/* Follows threads, or processes, from one recording to the next, through renames and reused ids. */
#pragma once

#include "analysis/view.h"

enum task_kind {
    TASK_THREAD,
    TASK_PROCESS
};

struct task {
    uint32_t number; /* from 1, in order of appearance */
    uint32_t pid, tid;
    uint32_t namesakes; /* how many tasks that appeared before it had its id */
    /* As last seen. The name is never NULL; the others are where unknown. */
    const char *name, *cgroup, *unit, *container;
};

struct task_table;

struct task_table *task_table_new(enum task_kind kind);
void task_table_free(struct task_table *table);

/* Comes before the other calls about a view. */
void task_table_begin(struct task_table *table, const struct view *view);
/* The task that a thread definition stood for at time_ns. Valid as long as the table. */
const struct task *task_table_see(struct task_table *table, uint32_t thread, uint64_t time_ns);
