#include "analysis/why_parts.h"

#include <string.h>

#include "analysis/activities.h"
#include "analysis/labels.h"
#include "base/amounts.h"
#include "base/array.h"
#include "base/clock.h"

/* More than a thread needs to start up and find that it has nothing to do. */
#define WORK_NS (20 * NS_PER_MS)
enum {
    WORK_SWITCHES = 20
};

static unsigned hash_thread(const void *key)
{
    const struct why_thread *thread = key;
    return thread->id.tid ^ (unsigned)thread->id.start_ns;
}

static gboolean same_thread(const void *left, const void *right)
{
    const struct why_thread *a = left, *b = right;
    return memcmp(&a->id, &b->id, sizeof(a->id)) == 0;
}

static void free_thread(void *data)
{
    struct why_thread *thread = data;
    g_hash_table_unref(thread->stays);
    g_free(thread);
}

static void clear_stall(void *data)
{
    stack_note_unref(((struct why_stall *)data)->stack);
}

struct why *why_new(void)
{
    struct why *why = g_new0(struct why, 1);
    why->culprits = g_ptr_array_new();
    why->places = g_ptr_array_new();
    why->stalls = array_of(struct why_stall);
    g_array_set_clear_func(why->stalls, clear_stall);
    why->threads_by_id = g_hash_table_new_full(hash_thread, same_thread, free_thread, NULL);
    why->places_by_key = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, why_place_free);
    why->culprits_by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, why_culprit_free);
    return why;
}

void why_free(struct why *why)
{
    if (!why)
        return;
    g_free(why->service);
    why_hot_clear(&why->hot);
    g_ptr_array_unref(why->culprits);
    g_ptr_array_unref(why->places);
    g_array_unref(why->stalls);
    g_hash_table_unref(why->threads_by_id);
    g_hash_table_unref(why->places_by_key);
    g_hash_table_unref(why->culprits_by_key);
    g_free(why);
}

struct why_who why_who_labelled(const char *label)
{
    struct why_who who = {0};
    g_strlcpy(who.process, label, sizeof(who.process));
    g_strlcpy(who.thread, label, sizeof(who.thread));
    return who;
}

struct why_who why_who_of(const struct view *view, uint32_t thread)
{
    const struct rec_thread *defined = recording_thread(view->recording, thread);
    struct why_who who = {.pid = defined->pid, .tid = defined->tid};
    g_strlcpy(who.process, label_name(defined->process_name), sizeof(who.process));
    g_strlcpy(who.thread, label_name(defined->name), sizeof(who.thread));
    return who;
}

struct why_who why_holder_of(const struct view *view, const struct rec_wait *wait)
{
    if (!wait->holder_count)
        return why_who_labelled("");
    return rec_holder_has_thread(wait->holders->kind)
               ? why_who_of(view, wait->holders->thread)
               : why_who_labelled(label_holder(wait->holders->kind));
}

struct why_thread *why_thread_of(struct why_pass *pass, uint32_t thread)
{
    struct why_thread **slot = &pass->threads[pass->identities[thread]];
    if (*slot)
        return *slot;
    const struct rec_thread *defined = recording_thread(pass->view->recording, thread);
    const char *boot_id = recording_header(pass->view->recording)->boot_id ?: "";
    struct why_thread key = {.id = {defined->start_ns, g_str_hash(boot_id), defined->tid}};
    *slot = g_hash_table_lookup(pass->why->threads_by_id, &key);
    if (!*slot) {
        key.stays = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, why_stay_free);
        *slot = g_memdup2(&key, sizeof(key));
        g_hash_table_add(pass->why->threads_by_id, *slot);
    }
    (*slot)->last_view = pass->why->views;
    return *slot;
}

void why_stall_copy(struct why_stall *to, const struct why_stall *from)
{
    struct stack_note *old = to->stack;
    *to = *from;
    stack_note_ref(to->stack);
    stack_note_unref(old);
}

void why_offer_stall(struct why *why, const struct why_stall *stall)
{
    GArray *stalls = why->stalls;
    for (unsigned i = stalls->len; i--;) {
        const struct why_stall *old = &g_array_index(stalls, struct why_stall, i);
        /* Each window reads the wall clock afresh, so the pieces' starts can differ a little. */
        if (old->who.tid != stall->who.tid || !old->stack || !stall->stack ||
            ABS(old->start_ns - stall->start_ns) > (int64_t)MIN(old->ns, stall->ns) / 2)
            continue;
        if (old->ns > stall->ns)
            return;
        g_array_remove_index(stalls, i);
    }
    unsigned rank = stalls->len;
    while (rank && g_array_index(stalls, struct why_stall, rank - 1).ns < stall->ns)
        rank--;
    if (rank == WHY_STALLS)
        return;
    stack_note_ref(stall->stack);
    g_array_insert_vals(stalls, rank, stall, 1);
    g_array_set_size(stalls, MIN(stalls->len, WHY_STALLS));
}

/* A process that execs goes by its latest name. */
static void see_subject(struct why_pass *pass, uint32_t thread)
{
    struct why *why = pass->why;
    struct why_who who = why_who_of(pass->view, thread);
    g_autofree char *service = why_service_of(pass->view, thread);
    if (!why->subject.pid || (why->subject.pid == who.pid && !why->many_processes)) {
        why->subject = who;
        g_free(why->service);
        why->service = g_steal_pointer(&service);
        return;
    }
    why->many_processes = true;
    why->many_names |= strcmp(who.process, why->subject.process) != 0;
    if (g_strcmp0(service, why->service) != 0)
        g_clear_pointer(&why->service, g_free);
}

static void add_activity(void *context, const struct rec_activity *activity)
{
    struct why_pass *pass = context;
    struct why *why = pass->why;
    why->times.running_ns += activity->run_ns;
    why->times.waiting_ns += activity->wait_ns;
    why->times.blocked_ns += activity->blocked_ns;
    why->times.unknown_ns += activity->unknown_ns;
    why->uninterruptible_ns += activity->uninterruptible_ns;
    why_charge(pass, activity);
    if (!pass->seen[activity->thread])
        see_subject(pass, activity->thread);
    pass->seen[activity->thread] = true;

    struct why_thread *thread = why_thread_of(pass, activity->thread);
    uint64_t span_ns = activity->end_ns - activity->start_ns;
    thread->lifetime_ns += span_ns;
    thread->run_ns += activity->run_ns;
    thread->wait_ns += activity->wait_ns;
    thread->blocked_ns += activity->blocked_ns;
    thread->switches += excess_of(activity->switches, activity->preemptions);
    if (!activity->run_ns)
        return;
    int64_t start_ns = view_wall_clock(pass->view, activity->start_ns);
    thread->first_ran_ns = thread->working_ns ? MIN(thread->first_ran_ns, start_ns) : start_ns;
    thread->working_ns += span_ns;
    thread->has_worked = thread->run_ns >= WORK_NS || thread->switches >= WORK_SWITCHES;
}

static void add_wait(void *context, const struct rec_wait *wait)
{
    struct why_pass *pass = context;
    const struct view *view = pass->view;
    if (!view_has_thread(view, wait->thread) || !view_has_wait(view, wait))
        return;
    struct why_stall stall = {.who = why_who_of(view, wait->thread),
                              .start_ns = view_wall_clock(view, wait->start_ns),
                              .ns = wait->end_ns - wait->start_ns};
    stall.other = why_holder_of(view, wait);
    stall.crowded = wait->holder_count && wait->holders->ns < stall.ns / 2;
    why_offer_stall(pass->why, &stall);
}

static void add_gap(void *context, const struct rec_gap *gap)
{
    struct why_pass *pass = context;
    pass->why->gap_count += view_overlaps(pass->view, gap->start_ns, gap->end_ns);
    pass->why->gap_ns += view_overlap_ns(pass->view, gap->start_ns, gap->end_ns);
}

static void add_steal(void *context, const struct rec_steal *steal)
{
    struct why_pass *pass = context;
    pass->why->steal_ns += view_prorate(pass->view, steal->start_ns, steal->end_ns, steal->ns);
}

static gboolean retire_if_gone(void *key, void *value G_GNUC_UNUSED, void *context)
{
    const struct why_thread *thread = key;
    struct why *why = context;
    /* A very short view need not have a record of every living thread. */
    bool gone = thread->last_view + 1 < why->views;
    if (gone)
        why_judge_thread(why, thread, NULL);
    return gone;
}

void why_add(struct why *why, const struct view *view)
{
    const struct rec_header *header = recording_header(view->recording);
    if (!header->sched)
        return;
    struct range covered = view_covered(view);
    range_extend(&why->covered, covered);
    why->covered_ns += covered.until_ns - covered.since_ns;
    why->cpu_ns += (uint64_t)(covered.until_ns - covered.since_ns) * header->cpu_count;
    why->lacks_stacks |= !header->offcpu;
    why->views++;

    g_autofree uint32_t *identities = view_thread_identities(view);
    uint32_t count = recording_thread_count(view->recording) + 1;
    g_autofree struct why_thread **threads = g_new0(struct why_thread *, count);
    g_autofree bool *seen = g_new0(bool, count);
    g_autoptr(stack_notes_t) notes = stack_notes_new(view->recording);
    struct why_pass pass = {
        why, view, notes, identities, threads, seen, .charges = why_charges_new()};
    view_visit_activities(view, add_activity, &pass);
    why_charges_close(&pass);
    recording_visit(view->recording,
                    &(struct rec_visitor){.wait = add_wait, .gap = add_gap, .steal = add_steal},
                    &pass);
    why_add_blocked(&pass);
    g_hash_table_foreach_remove(why->threads_by_id, retire_if_gone, why);
    why_forget_small_places(why);
}

void why_finish(struct why *why, const struct why *history, bool compare)
{
    /* A throttled wait that began before the range is charged whole where it ends. */
    why->times.throttled_ns = MIN(why->times.throttled_ns, why->times.waiting_ns);
    why->times.waiting_ns -= why->times.throttled_ns;
    if (compare && history && history->cause != WHY_NO_DATA)
        why->before = history;

    GHashTableIter each;
    g_hash_table_iter_init(&each, why->threads_by_id);
    for (void *thread; g_hash_table_iter_next(&each, &thread, NULL);)
        why_judge_thread(why, thread,
                         history ? g_hash_table_lookup(history->threads_by_id, thread) : NULL);
    why_rank_culprits(why);
    why_rank(why);
}
