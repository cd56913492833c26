#include "export/rec_cast.h"

enum {
    HOPS_MAX = 16
};

struct wakeup {
    uint32_t thread, waking_process;
};

struct casting {
    const struct view *view;
    uint32_t *processes;     /* by thread */
    bool *wakers, *culprits; /* by process */
    struct intern *wakeups;
};

static bool is_followed(const struct casting *casting, uint32_t thread)
{
    return view_has_thread(casting->view, thread) || casting->wakers[casting->processes[thread]];
}

static void note_wakeup(void *context, const struct rec_block *block)
{
    struct casting *casting = context;
    if (block->waker_thread && view_overlaps(casting->view, block->from_ns, block->end_ns))
        intern_add(casting->wakeups,
                   &(struct wakeup){block->thread, casting->processes[block->waker_thread]});
}

static void follow_wakeups(struct casting *casting)
{
    bool grew = true;
    for (int hop = 0; grew && hop < HOPS_MAX; hop++) {
        grew = false;
        for (uint32_t number = 1; number <= intern_count(casting->wakeups); number++) {
            const struct wakeup *wakeup = intern_key(casting->wakeups, number);
            if (!casting->wakers[wakeup->waking_process] && is_followed(casting, wakeup->thread))
                grew = casting->wakers[wakeup->waking_process] = true;
        }
    }
}

static void note_holders(struct casting *casting, const struct rec_holder *holders, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        casting->culprits[casting->processes[holders[i].thread]] = true;
}

static void note_activity(void *context, const struct rec_activity *activity)
{
    struct casting *casting = context;
    if (is_followed(casting, activity->thread) &&
        view_overlaps(casting->view, activity->start_ns, activity->end_ns))
        note_holders(casting, activity->holders, activity->holder_count);
}

static void note_wait(void *context, const struct rec_wait *wait)
{
    struct casting *casting = context;
    if (is_followed(casting, wait->thread) && view_has_wait(casting->view, wait))
        note_holders(casting, wait->holders, wait->holder_count);
}

static uint32_t *number_processes(const struct recording *recording)
{
    uint32_t *processes = g_new0(uint32_t, recording_thread_count(recording) + 1);
    g_autoptr(intern_t) seen = intern_new(sizeof(uint64_t[2]));
    for (uint32_t number = 1; number <= recording_thread_count(recording); number++) {
        const struct rec_thread *thread = recording_thread(recording, number);
        processes[number] = intern_add(seen, (uint64_t[2]){thread->pid, thread->process_start_ns});
    }
    return processes;
}

struct rec_cast rec_cast_of(const struct view *view)
{
    recording_load(view->recording, REC_LOAD_THREADS);
    uint32_t count = recording_thread_count(view->recording);
    g_autofree uint32_t *processes = number_processes(view->recording);
    g_autofree bool *wakers = g_new0(bool, count + 1), *culprits = g_new0(bool, count + 1);
    g_autoptr(intern_t) wakeups = intern_new(sizeof(struct wakeup));
    struct casting casting = {view, processes, wakers, culprits, wakeups};
    if (view->selected) {
        recording_visit(view->recording, &(struct rec_visitor){.block = note_wakeup}, &casting);
        follow_wakeups(&casting);
        recording_visit(view->recording,
                        &(struct rec_visitor){.activity = note_activity, .wait = note_wait},
                        &casting);
    }

    struct rec_cast cast = {g_new0(bool, count + 1), g_new0(bool, count + 1)};
    for (uint32_t thread = 1; thread <= count; thread++) {
        cast.followed[thread] = is_followed(&casting, thread);
        cast.sampled[thread] = cast.followed[thread] || culprits[processes[thread]];
    }
    return cast;
}

void rec_cast_clear(struct rec_cast *cast)
{
    g_free(cast->followed);
    g_free(cast->sampled);
}
