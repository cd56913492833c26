#include "analysis/stack_time.h"

#include <math.h>

#include "analysis/activities.h"
#include "base/amounts.h"

/* At a steady load, chance leaves samples this far short of their blocks' time very seldom. */
enum {
    NOISE_DEVIATIONS = 5,
    NOISE_SAMPLES = 12
};

/* A thread's blocked time of one kind. */
struct account {
    uint64_t total_ns, exact_ns;
    uint64_t weight_ns, weight_visited_ns, heaviest_ns; /* of its sampled blocks */
};

struct blocked {
    struct account accounts[2]; /* by whether it is uninterruptible */
    uint32_t thread;            /* of its last activity */
    uint64_t start_ns;
};

struct stream {
    const struct view *view;
    enum stack_kind kind;
    stack_time_fn *visit;
    void *context;
    uint32_t *identities;
    struct blocked *threads; /* by identity */
};

static void emit(const struct stream *stream, const struct stack_time *time)
{
    if (time->ns)
        stream->visit(stream->context, time);
}

static void visit_sample(void *context, const struct rec_sample *sample)
{
    const struct stream *stream = context;
    if (view_has_time(stream->view, sample->time_ns) &&
        view_has_thread(stream->view, sample->thread))
        emit(stream, &(struct stack_time){.thread = sample->thread,
                                          .state = REC_RUNNING,
                                          .stack = sample->stack,
                                          .truncated = sample->truncated,
                                          .ns = sample->weight_ns,
                                          .start_ns = sample->time_ns,
                                          .cpu = sample->cpu});
}

static struct blocked *blocked_of(const struct stream *stream, uint32_t thread)
{
    return &stream->threads[stream->identities[thread]];
}

static void visit_activity(void *context, const struct rec_activity *activity)
{
    const struct stream *stream = context;
    struct blocked *blocked = blocked_of(stream, activity->thread);
    uint64_t uninterruptible_ns = MIN(activity->uninterruptible_ns, activity->blocked_ns);
    blocked->accounts[false].total_ns += activity->blocked_ns - uninterruptible_ns;
    blocked->accounts[true].total_ns += uninterruptible_ns;
    blocked->thread = activity->thread;
    blocked->start_ns = activity->start_ns;
    if (stream->kind == STACKS_WALL)
        emit(stream, &(struct stack_time){.thread = activity->thread,
                                          .state = REC_WAITING,
                                          .ns = activity->wait_ns,
                                          .start_ns = activity->start_ns});
}

static enum rec_state blocked_state(bool uninterruptible)
{
    return uninterruptible ? REC_UNINTERRUPTIBLE : REC_SLEEPING;
}

static void emit_block(const struct stream *stream, const struct rec_block *block, uint64_t ns)
{
    uint64_t since_ns = recording_header(stream->view->recording)->start_ns;
    since_ns = MAX(since_ns, stream->view->since_ns);
    emit(stream, &(struct stack_time){.thread = block->thread,
                                      .state = blocked_state(block->uninterruptible),
                                      .stack = block->stack,
                                      .truncated = block->truncated,
                                      .ns = ns,
                                      .start_ns = MAX(block->from_ns, since_ns),
                                      .exact = !block->weight_ns,
                                      .block = block});
}

/* NULL if the block is none of the view's. */
static struct account *account_of(const struct stream *stream, const struct rec_block *block)
{
    if (!view_has_thread(stream->view, block->thread) ||
        (block->weight_ns && !view_has_time(stream->view, block->end_ns)))
        return NULL;
    return &blocked_of(stream, block->thread)->accounts[block->uninterruptible];
}

static void visit_exact_block(void *context, const struct rec_block *block)
{
    const struct stream *stream = context;
    struct account *account = account_of(stream, block);
    if (!account)
        return;
    account->weight_ns += block->weight_ns;
    account->heaviest_ns = MAX(account->heaviest_ns, block->weight_ns);
    if (block->weight_ns)
        return;
    uint64_t ns = view_overlap_ns(stream->view, block->from_ns, block->end_ns);
    account->exact_ns += ns;
    emit_block(stream, block, ns);
}

/* What the exact blocks leave. They may disagree with the activities on the kind of sleep. */
static uint64_t rest_ns(const struct blocked *blocked, bool uninterruptible)
{
    const struct account *own = &blocked->accounts[uninterruptible];
    const struct account *other = &blocked->accounts[!uninterruptible];
    return excess_of(own->total_ns, own->exact_ns + excess_of(other->exact_ns, other->total_ns));
}

/*
 * A rest that the samples cannot explain holds time that they know nothing of: a long block whose
 * stack was not taken, or a busy spell in which far fewer were.
 */
static uint64_t sampled_ns(const struct blocked *blocked, bool uninterruptible)
{
    const struct account *account = &blocked->accounts[uninterruptible];
    double heaviest_ns = (double)account->heaviest_ns;
    double noise_ns = NOISE_DEVIATIONS * sqrt((double)account->weight_ns * heaviest_ns) +
                      NOISE_SAMPLES * heaviest_ns;
    uint64_t rest = rest_ns(blocked, uninterruptible);
    return (double)excess_of(rest, account->weight_ns) > noise_ns ? account->weight_ns : rest;
}

static void visit_sampled_block(void *context, const struct rec_block *block)
{
    const struct stream *stream = context;
    struct account *account = block->weight_ns ? account_of(stream, block) : NULL;
    if (!account)
        return;
    uint64_t ns = sampled_ns(blocked_of(stream, block->thread), block->uninterruptible);
    uint64_t given_ns = share_of(ns, account->weight_visited_ns, account->weight_ns);
    account->weight_visited_ns += block->weight_ns;
    emit_block(stream, block,
               excess_of(share_of(ns, account->weight_visited_ns, account->weight_ns), given_ns));
}

static void emit_unsampled(const struct stream *stream, const struct blocked *blocked)
{
    for (int uninterruptible = 0; uninterruptible < 2; uninterruptible++)
        emit(stream, &(struct stack_time){.thread = blocked->thread,
                                          .state = blocked_state(uninterruptible),
                                          .ns = rest_ns(blocked, uninterruptible) -
                                                sampled_ns(blocked, uninterruptible),
                                          .start_ns = blocked->start_ns});
}

void view_visit_stack_times(const struct view *view, enum stack_kind kind, stack_time_fn *visit,
                            void *context)
{
    struct stream stream = {.view = view, .kind = kind, .visit = visit, .context = context};
    if (!view_has_any_thread(view))
        return;
    if (kind == STACKS_CPU || kind == STACKS_WALL)
        recording_visit(view->recording, &(struct rec_visitor){.sample = visit_sample}, &stream);
    if (kind == STACKS_CPU)
        return;

    g_autofree uint32_t *identities = stream.identities = view_thread_identities(view);
    uint32_t count = recording_thread_count(view->recording);
    g_autofree struct blocked *threads = stream.threads = g_new0(struct blocked, count + 1);
    view_visit_activities(view, visit_activity, &stream);
    recording_visit(view->recording, &(struct rec_visitor){.block = visit_exact_block}, &stream);
    recording_visit(view->recording, &(struct rec_visitor){.block = visit_sampled_block}, &stream);
    for (uint32_t identity = 1; identity <= count; identity++)
        emit_unsampled(&stream, &threads[identity]);
}
