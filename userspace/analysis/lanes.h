/*
 * What each CPU and thread did over time: from scheduler events where those were kept, and from the
 * activities elsewhere. Threads go by the numbers of their tasks; 0 is none in particular.
 */
#pragma once

#include "analysis/spans.h"
#include "analysis/tasks.h"

enum lane_state {
    LANE_RUNNING,
    LANE_WAITING,
    LANE_BLOCKED,
    LANE_UNKNOWN
};

enum lane_state lane_state_of(enum rec_state state);

struct lanes {
    struct spans cpus;        /* row: a CPU, by its name's number; what: the thread on it */
    struct spans threads;     /* row: a thread; what: its lane_state */
    struct spans wakeups;     /* row: the woken; what: the waker */
    GArray *traced;           /* struct range */
    struct intern *cpu_names; /* "HOST CPU 3" */
    GPtrArray *tasks;         /* by number */
    struct task_table *table;
};

struct lanes *lanes_new(void);
void lanes_free(struct lanes *lanes);

void lanes_add(struct lanes *lanes, const struct view *view);
void lanes_finish(struct lanes *lanes);
