#include "analysis/thread_states.h"

#include "base/clock.h"
#include "base/order.h"

/* A thread with no record this close to the end is gone, though its exit was not seen. */
#define GONE_NS (2 * NS_PER_S)

struct thread_states {
    struct task_table *tasks;
    GHashTable *by_task;
    int64_t end_ns;
    const struct view *view;
    struct stack_notes *notes;
};

static void free_state(void *data)
{
    stack_note_unref(((struct thread_state *)data)->stack);
    g_free(data);
}

struct thread_states *thread_states_new(void)
{
    struct thread_states *states = g_new0(struct thread_states, 1);
    states->tasks = task_table_new(TASK_THREAD);
    states->by_task = g_hash_table_new_full(NULL, NULL, NULL, free_state);
    return states;
}

void thread_states_free(struct thread_states *states)
{
    g_hash_table_unref(states->by_task);
    task_table_free(states->tasks);
    g_free(states);
}

static struct thread_state *state_of(struct thread_states *states, uint32_t thread,
                                     uint64_t time_ns)
{
    const struct task *task = task_table_see(states->tasks, thread, time_ns);
    struct thread_state *state = g_hash_table_lookup(states->by_task, task);
    if (!state) {
        state = g_new0(struct thread_state, 1);
        state->task = task;
        g_hash_table_insert(states->by_task, (void *)task, state);
    }
    return state;
}

static void set_state(const struct view *view, struct thread_state *state, enum rec_state now,
                      uint64_t since_ns)
{
    state->state = now;
    state->since_ns = since_ns ? view_wall_clock(view, since_ns) : 0;
}

static void add_activity(void *context, const struct rec_activity *activity)
{
    struct thread_states *states = context;
    const struct view *view = states->view;
    if (!view_has_thread(view, activity->thread) ||
        !view_overlaps(view, activity->start_ns, activity->end_ns))
        return;
    uint64_t end_ns = MIN(activity->end_ns, view->until_ns);
    struct thread_state *state = state_of(states, activity->thread, end_ns);
    if (view_wall_clock(view, end_ns) < state->seen_ns)
        return;
    state->seen_ns = view_wall_clock(view, end_ns);
    state->current = false;
    if (activity->state_since_ns <= end_ns &&
        (activity->state != REC_EXITED || end_ns == activity->end_ns))
        set_state(view, state, activity->state, activity->state_since_ns);
    else
        set_state(view, state, REC_UNKNOWN, 0);
}

/* NULL if a later stack is known. */
static struct thread_state *set_stack(struct thread_states *states, uint32_t thread,
                                      uint64_t time_ns, uint32_t stack, bool truncated)
{
    struct thread_state *state = state_of(states, thread, time_ns);
    if (view_wall_clock(states->view, time_ns) < state->stack_ns)
        return NULL;
    stack_note_unref(state->stack);
    state->stack = stack_note_ref(stack_notes_get(states->notes, stack));
    state->stack_ns = view_wall_clock(states->view, time_ns);
    state->truncated = truncated;
    return state;
}

static void add_sample(void *context, const struct rec_sample *sample)
{
    struct thread_states *states = context;
    if (sample->stack && view_has_thread(states->view, sample->thread) &&
        view_has_time(states->view, sample->time_ns))
        set_stack(states, sample->thread, sample->time_ns, sample->stack, sample->truncated);
}

static void add_block(void *context, const struct rec_block *block)
{
    struct thread_states *states = context;
    const struct view *view = states->view;
    if (!block->stack || !view_has_thread(view, block->thread) ||
        !view_overlaps(view, block->from_ns, block->end_ns))
        return;
    uint64_t end_ns = MIN(block->end_ns, view->until_ns);
    struct thread_state *state =
        set_stack(states, block->thread, end_ns, block->stack, block->truncated);
    if (state && state->stack_ns >= state->seen_ns && (block->ongoing || end_ns < block->end_ns)) {
        state->current = true;
        set_state(view, state, block->uninterruptible ? REC_UNINTERRUPTIBLE : REC_SLEEPING,
                  block->start_ns);
    }
}

static gboolean is_gone(void *task G_GNUC_UNUSED, void *value, void *context)
{
    const struct thread_state *state = value;
    const struct thread_states *states = context;
    return state->state == REC_EXITED ||
           MAX(state->seen_ns, state->stack_ns) < states->end_ns - GONE_NS;
}

void thread_states_add(struct thread_states *states, const struct view *view)
{
    g_autoptr(stack_notes_t) notes = states->notes = stack_notes_new(view->recording);
    states->view = view;
    states->end_ns = view_covered(view).until_ns;
    task_table_begin(states->tasks, view);
    recording_visit(view->recording, &(struct rec_visitor){.activity = add_activity}, states);
    recording_visit(view->recording,
                    &(struct rec_visitor){.sample = add_sample, .block = add_block}, states);
    g_hash_table_foreach_remove(states->by_task, is_gone, states);
}

static int compare_states(const void *left, const void *right)
{
    const struct thread_state *a = *(void *const *)left, *b = *(void *const *)right;
    return order_of(a->task->pid, b->task->pid) ?: order_of(a->task->tid, b->task->tid);
}

GPtrArray *thread_states_list(const struct thread_states *states)
{
    GPtrArray *list = g_ptr_array_new();
    GHashTableIter each;
    g_hash_table_iter_init(&each, states->by_task);
    for (void *state; g_hash_table_iter_next(&each, NULL, &state);)
        g_ptr_array_add(list, state);
    g_ptr_array_sort(list, compare_states);
    return list;
}
