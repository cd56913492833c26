/* What each thread was doing at the end of the last of any number of views. */
#pragma once

#include "analysis/stack_note.h"
#include "analysis/tasks.h"

/* Times are on the wall clock. */
struct thread_state {
    const struct task *task;
    enum rec_state state;
    int64_t since_ns;         /* 0 if that is unknown */
    struct stack_note *stack; /* the latest, or NULL */
    bool truncated;
    bool current; /* it is blocked in that stack */
    int64_t stack_ns, seen_ns;
};

typedef struct thread_states thread_states_t;

struct thread_states *thread_states_new(void);
void thread_states_free(struct thread_states *states);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(thread_states_t, thread_states_free)

void thread_states_add(struct thread_states *states, const struct view *view);
/* The living threads, by pid and tid. The caller frees the array, but not its elements. */
GPtrArray *thread_states_list(const struct thread_states *states);
