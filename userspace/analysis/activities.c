#include "analysis/activities.h"

#include "base/amounts.h"

/* Of the time in an activity whose place is known. */
struct placed {
    uint64_t all_ns, inside_ns;
};

/* An activity that the range cuts. A thread has at most two, one at either end. */
struct cut {
    uint64_t start_ns, end_ns;
    struct placed sleeping, uninterruptible, waiting;
};

struct cutter {
    const struct view *view;
    uint32_t *identities;
    struct cut *cuts;
    void (*visit)(void *context, const struct rec_activity *part);
    void *context;
};

uint64_t view_overlap_ns(const struct view *view, uint64_t start_ns, uint64_t end_ns)
{
    uint64_t since_ns = MAX(view->since_ns, recording_header(view->recording)->start_ns);
    uint64_t until_ns = MIN(view->until_ns, recording_end_ns(view->recording));
    return excess_of(MIN(end_ns, until_ns), MAX(start_ns, since_ns));
}

uint32_t *view_thread_identities(const struct view *view)
{
    recording_visit(view->recording, &(struct rec_visitor){0}, NULL);
    uint32_t count = recording_thread_count(view->recording);
    uint32_t *identities = g_new0(uint32_t, count + 1);
    g_autoptr(intern_t) seen = intern_new(sizeof(uint64_t[2]));
    for (uint32_t number = 1; number <= count; number++) {
        const struct rec_thread *thread = recording_thread(view->recording, number);
        identities[number] = intern_add(seen, (uint64_t[2]){thread->tid, thread->start_ns});
    }
    return identities;
}

static struct cut *cuts_of(const struct cutter *cutter, uint32_t thread)
{
    return &cutter->cuts[2 * (size_t)cutter->identities[thread]];
}

static void visit_if_whole(void *context, const struct rec_activity *activity)
{
    struct cutter *cutter = context;
    const struct view *view = cutter->view;
    if (!view_has_thread(view, activity->thread) ||
        !view_overlaps(view, activity->start_ns, activity->end_ns))
        return;
    if (activity->start_ns >= view->since_ns && activity->end_ns <= view->until_ns) {
        cutter->visit(cutter->context, activity);
        return;
    }
    if (!cutter->cuts) {
        cutter->identities = view_thread_identities(view);
        cutter->cuts = g_new0(struct cut, 2 * (recording_thread_count(view->recording) + 1UL));
    }
    cuts_of(cutter, activity->thread)[activity->start_ns >= view->since_ns] =
        (struct cut){.start_ns = activity->start_ns, .end_ns = activity->end_ns};
}

static void place(const struct cutter *cutter, uint32_t thread, enum rec_state state,
                  uint64_t start_ns, uint64_t end_ns)
{
    struct cut *cuts = cuts_of(cutter, thread);
    for (struct cut *cut = cuts; cut < cuts + 2; cut++) {
        struct placed *placed = state == REC_WAITING    ? &cut->waiting
                                : state == REC_SLEEPING ? &cut->sleeping
                                                        : &cut->uninterruptible;
        uint64_t from_ns = MAX(start_ns, cut->start_ns), to_ns = MIN(end_ns, cut->end_ns);
        placed->all_ns += excess_of(to_ns, from_ns);
        placed->inside_ns += view_overlap_ns(cutter->view, from_ns, to_ns);
    }
}

static void place_block(void *cutter, const struct rec_block *block)
{
    if (!block->weight_ns)
        place(cutter, block->thread, block->uninterruptible ? REC_UNINTERRUPTIBLE : REC_SLEEPING,
              block->from_ns, block->end_ns);
}

static void place_wait(void *cutter, const struct rec_wait *wait)
{
    place(cutter, wait->thread, REC_WAITING, wait->start_ns, wait->end_ns);
}

static uint64_t spread(uint64_t ns, struct placed rest)
{
    return share_of(ns, rest.inside_ns, rest.all_ns);
}

static uint64_t inside(uint64_t ns, struct placed placed, struct placed rest)
{
    return MIN(ns, placed.inside_ns) + spread(excess_of(ns, placed.all_ns), rest);
}

static void visit_if_cut(void *context, const struct rec_activity *whole)
{
    struct cutter *cutter = context;
    const struct view *view = cutter->view;
    const struct cut *cut = &cuts_of(cutter, whole->thread)[whole->start_ns >= view->since_ns];
    if (!cut->end_ns || cut->start_ns != whole->start_ns || cut->end_ns != whole->end_ns ||
        !view_has_thread(view, whole->thread))
        return;

    struct rec_activity part = *whole;
    part.start_ns = MAX(whole->start_ns, view->since_ns);
    part.end_ns = MIN(whole->end_ns, view->until_ns);
    struct placed rest = {
        excess_of(whole->end_ns - whole->start_ns,
                  cut->sleeping.all_ns + cut->uninterruptible.all_ns + cut->waiting.all_ns),
        excess_of(part.end_ns - part.start_ns, cut->sleeping.inside_ns +
                                                   cut->uninterruptible.inside_ns +
                                                   cut->waiting.inside_ns),
    };
    part.run_ns = spread(whole->run_ns, rest);
    part.unknown_ns = spread(whole->unknown_ns, rest);
    part.wait_ns = inside(whole->wait_ns, cut->waiting, rest);
    part.uninterruptible_ns = inside(whole->uninterruptible_ns, cut->uninterruptible, rest);
    part.blocked_ns =
        part.uninterruptible_ns +
        inside(excess_of(whole->blocked_ns, whole->uninterruptible_ns), cut->sleeping, rest);
    part.switches = spread(whole->switches, rest);
    part.preemptions = spread(whole->preemptions, rest);
    part.migrations = spread(whole->migrations, rest);
    part.longest_wait_ns = 0; /* its own record says on which side it was */

    g_autofree struct rec_bucket *buckets =
        g_memdup2(whole->buckets, whole->bucket_count * sizeof(*buckets));
    for (uint32_t i = 0; i < whole->bucket_count; i++)
        buckets[i].count = view_prorate(view, whole->start_ns, whole->end_ns, buckets[i].count);
    part.buckets = buckets;

    g_autofree struct rec_holder *holders =
        g_memdup2(whole->holders, whole->holder_count * sizeof(*holders));
    for (uint32_t i = 0; i < whole->holder_count; i++)
        holders[i].ns = share_of(holders[i].ns, part.wait_ns, whole->wait_ns);
    part.holders = holders;
    cutter->visit(cutter->context, &part);
}

void view_visit_activities(const struct view *view,
                           void (*visit)(void *context, const struct rec_activity *part),
                           void *context)
{
    struct cutter cutter = {.view = view, .visit = visit, .context = context};
    recording_visit(view->recording, &(struct rec_visitor){.activity = visit_if_whole}, &cutter);
    if (!cutter.cuts)
        return;
    recording_visit(view->recording,
                    &(struct rec_visitor){.block = place_block, .wait = place_wait}, &cutter);
    recording_visit(view->recording, &(struct rec_visitor){.activity = visit_if_cut}, &cutter);
    g_free(cutter.identities);
    g_free(cutter.cuts);
}
