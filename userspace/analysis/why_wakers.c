/* Follows a wait back: who ended it, what that thread had been waiting for, and so on. */
#include "analysis/why_parts.h"

#include <string.h>

#include "analysis/labels.h"
#include "base/amounts.h"
#include "base/array.h"
#include "base/order.h"

/* A waker's own block explains a wait only if it took up at least one part in so many. */
enum {
    EXPLAINING_PART = 10,
    MOST_TURNS = 256,
    UNEXPLAINED_PART = 4, /* what a wait counts for as an example if its holder left no trace */
};

/* The end of a block or a wait for a CPU, or a sample, of any thread. */
struct moment {
    uint32_t identity;
    uint64_t time_ns;
    uint32_t index; /* in blocks or waits; or of a sample, its stack */
};

struct why_moments {
    const uint32_t *identities;
    GArray *blocks, *block_ends, *samples, *waits, *wait_ends;
};

struct queued {
    uint64_t start_ns;
    struct rec_holder holder;
};

static void keep_block(void *context, const struct rec_block *block)
{
    struct why_moments *moments = context;
    if (block->weight_ns || block->ongoing)
        return;
    struct moment end = {moments->identities[block->thread], block->end_ns, moments->blocks->len};
    g_array_append_val(moments->block_ends, end);
    g_array_append_vals(moments->blocks, block, 1);
}

static void keep_wait(void *context, const struct rec_wait *wait)
{
    struct why_moments *moments = context;
    if (!wait->holder_count)
        return;
    struct moment end = {moments->identities[wait->thread], wait->end_ns, moments->waits->len};
    g_array_append_val(moments->wait_ends, end);
    g_array_append_vals(moments->waits, &(struct queued){wait->start_ns, wait->holders[0]}, 1);
}

static void keep_sample(void *context, const struct rec_sample *sample)
{
    struct why_moments *moments = context;
    struct moment moment = {moments->identities[sample->thread], sample->time_ns, sample->stack};
    if (sample->stack)
        g_array_append_val(moments->samples, moment);
}

static int compare_moments(const void *left, const void *right)
{
    const struct moment *a = left, *b = right;
    return order_of(a->identity, b->identity) ?: order_of(a->time_ns, b->time_ns);
}

struct why_moments *why_moments_new(const struct why_pass *pass)
{
    struct why_moments *moments = g_new(struct why_moments, 1);
    *moments = (struct why_moments){pass->identities,        array_of(struct rec_block),
                                    array_of(struct moment), array_of(struct moment),
                                    array_of(struct queued), array_of(struct moment)};
    recording_visit(
        pass->view->recording,
        &(struct rec_visitor){.block = keep_block, .sample = keep_sample, .wait = keep_wait},
        moments);
    g_array_sort(moments->block_ends, compare_moments);
    g_array_sort(moments->wait_ends, compare_moments);
    g_array_sort(moments->samples, compare_moments);
    return moments;
}

void why_moments_free(struct why_moments *moments)
{
    g_array_unref(moments->blocks);
    g_array_unref(moments->block_ends);
    g_array_unref(moments->samples);
    g_array_unref(moments->waits);
    g_array_unref(moments->wait_ends);
    g_free(moments);
}

/* The thread's last moment from since_ns to until_ns, or NULL. */
static const struct moment *latest(const GArray *list, uint32_t identity, uint64_t since_ns,
                                   uint64_t until_ns)
{
    const struct moment key = {identity, until_ns, 0};
    unsigned low = 0, high = list->len;
    while (low < high) {
        unsigned middle = low + (high - low) / 2;
        if (compare_moments(&g_array_index(list, struct moment, middle), &key) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    const struct moment *found = low ? &g_array_index(list, struct moment, low - 1) : NULL;
    return found && found->identity == identity && found->time_ns >= since_ns ? found : NULL;
}

static uint64_t start_of(const struct rec_block *block)
{
    return block->start_ns ?: block->from_ns;
}

/* A thread's recorded waits for a CPU in a span, and who had it in the longest. */
struct queueing {
    uint64_t ns;
    const struct rec_holder *holder;
};

static struct queueing queueing_of(const struct why_moments *moments, uint32_t identity,
                                   uint64_t since_ns, uint64_t until_ns)
{
    struct queueing sum = {0};
    uint64_t longest_ns = 0;
    for (const struct moment *end = latest(moments->wait_ends, identity, since_ns + 1, until_ns);
         end; end = latest(moments->wait_ends, identity, since_ns + 1, end->time_ns - 1)) {
        const struct queued *queued = &g_array_index(moments->waits, struct queued, end->index);
        uint64_t ns = end->time_ns - MAX(queued->start_ns, since_ns);
        sum.ns += ns;
        if (ns >= longest_ns) {
            longest_ns = ns;
            sum.holder = &queued->holder;
        }
    }
    return sum;
}

static bool explain_by_queueing(const struct why_pass *pass, const struct rec_block *wait,
                                struct why_hop *hop)
{
    struct queueing queueing = queueing_of(pass->moments, pass->identities[wait->waker_thread],
                                           start_of(wait), wait->end_ns);
    if (queueing.ns <= (wait->end_ns - start_of(wait)) / 2)
        return false;
    hop->queued_ns = queueing.ns;
    hop->holder = why_holder_of(pass->view,
                                &(struct rec_wait){.holders = queueing.holder, .holder_count = 1});
    return true;
}

/* Says what the waker did in the later half of the wait. Returns its block, if it was blocked. */
static const struct rec_block *explain(const struct why_pass *pass, const struct rec_block *wait,
                                       struct why_hop *hop)
{
    if (explain_by_queueing(pass, wait, hop))
        return NULL;
    const struct why_moments *moments = pass->moments;
    uint32_t waker = pass->identities[wait->waker_thread];
    uint64_t length_ns = wait->end_ns - start_of(wait), middle_ns = wait->end_ns - length_ns / 2;
    const struct moment *end = latest(moments->block_ends, waker, middle_ns, wait->end_ns);
    const struct rec_block *own =
        end ? &g_array_index(moments->blocks, struct rec_block, end->index) : NULL;
    if (own && own->end_ns - start_of(own) >= length_ns / EXPLAINING_PART) {
        hop->before = stack_note_ref(stack_notes_get(pass->notes, own->stack));
        hop->blocked_ns = MAX(own->end_ns - start_of(own), 1);
        hop->blocker = hop->before->blockers[own->uninterruptible];
        return own;
    }
    const struct moment *sample = latest(moments->samples, waker, start_of(wait), middle_ns)
                                      ?: latest(moments->samples, waker, middle_ns, wait->end_ns);
    if (sample)
        hop->before = stack_note_ref(stack_notes_get(pass->notes, sample->index));
    return NULL;
}

struct why_who why_waker_of(const struct view *view, const struct rec_block *block)
{
    if (block->waker == REC_WAKER_THREAD)
        return why_who_of(view, block->waker_thread);
    return why_who_labelled(block->waker == REC_WAKER_UNKNOWN ? "" : label_waker(block->waker));
}

static void clear_hops(struct why_waker *waker)
{
    for (unsigned i = 0; i < waker->hop_count; i++) {
        stack_note_unref(waker->hops[i].stack);
        stack_note_unref(waker->hops[i].before);
    }
    waker->hop_count = 0;
}

void why_wakers_clear(struct why_waker *wakers)
{
    for (int i = 0; i < WHY_WAKERS; i++)
        clear_hops(&wakers[i]);
}

static void follow(const struct why_pass *pass, const struct rec_block *block,
                   struct why_waker *waker)
{
    clear_hops(waker);
    uint32_t origin = pass->identities[block->thread];
    while (block && block->waker != REC_WAKER_UNKNOWN && waker->hop_count < WHY_HOPS) {
        bool by_thread = block->waker == REC_WAKER_THREAD;
        if (by_thread && waker->hop_count && pass->identities[block->waker_thread] == origin)
            return;
        struct why_hop *hop = &waker->hops[waker->hop_count++];
        *hop = (struct why_hop){.kind = block->waker, .who = why_waker_of(pass->view, block)};
        if (block->waker_stack)
            hop->stack = stack_note_ref(stack_notes_get(pass->notes, block->waker_stack));
        block = by_thread ? explain(pass, block, hop) : NULL;
    }
}

static bool is_same_lock(const struct why_pass *pass, const struct rec_block *a,
                         const struct rec_block *b)
{
    const struct stack_note *note = stack_notes_get(pass->notes, b->stack);
    return note->blockers[b->uninterruptible] == BLOCKER_LOCK &&
           strcmp(note->function, stack_notes_get(pass->notes, a->stack)->function) == 0;
}

/* The part of a wait for a lock in which one thread had it. */
struct turn {
    const struct rec_block *next; /* the wait that it ended */
    const struct rec_block *own;  /* its own wait for the lock, if that is known */
    uint64_t from_ns, ns, blocked_ns, queued_ns;
    unsigned blocks;
};

static struct turn turn_before(const struct why_pass *pass, const struct rec_block *next,
                               uint64_t since_ns)
{
    const struct why_moments *moments = pass->moments;
    uint32_t holder = pass->identities[next->waker_thread];
    struct turn turn = {next, .from_ns = since_ns};
    for (const struct moment *end = latest(moments->block_ends, holder, since_ns + 1, next->end_ns);
         end; end = latest(moments->block_ends, holder, since_ns + 1, end->time_ns - 1)) {
        const struct rec_block *own = &g_array_index(moments->blocks, struct rec_block, end->index);
        if (is_same_lock(pass, next, own)) {
            turn.own = own;
            turn.from_ns = own->end_ns;
            break;
        }
        turn.blocked_ns += excess_of(own->end_ns, MAX(start_of(own), since_ns));
        turn.blocks++;
    }
    turn.ns = excess_of(next->end_ns, turn.from_ns);
    turn.queued_ns = queueing_of(moments, holder, turn.from_ns, next->end_ns).ns;
    return turn;
}

/* Brief waits for a CPU have no records, so each waking is taken to cost the holder's usual. */
static uint64_t starved_in(const struct why_pass *pass, const struct turn *turn)
{
    const struct why_thread *holder = pass->threads[pass->identities[turn->next->waker_thread]];
    if (!holder)
        return 0;
    uint64_t usual_ns = share_of(holder->wait_ns, turn->blocks + 1, MAX(holder->switches, 1));
    uint64_t most_ns = share_of(excess_of(turn->ns, turn->blocked_ns), holder->wait_ns,
                                holder->wait_ns + holder->run_ns);
    usual_ns = MIN(usual_ns, most_ns);
    return MAX(turn->queued_ns, usual_ns);
}

/*
 * A lock passes along its queue, so a waker may only have been the waiter in front. This goes back
 * through the holders, and returns the longest turn.
 */
static struct turn trace_lock(const struct why_pass *pass, struct why_place *place,
                              const struct rec_block *wait)
{
    struct turn longest = {wait, .from_ns = start_of(wait)};
    const struct rec_block *next = wait;
    for (int i = 0; i < MOST_TURNS && next && next->waker == REC_WAKER_THREAD; i++) {
        struct turn turn = turn_before(pass, next, start_of(wait));
        place->traced_ns += turn.ns;
        place->starved_ns += starved_in(pass, &turn);
        if (turn.ns > longest.ns)
            longest = turn;
        next = turn.own;
    }
    return longest;
}

void why_credit_waker(struct why_pass *pass, struct why_place *place, const struct rec_block *wait,
                      uint64_t ns)
{
    if (wait->waker == REC_WAKER_UNKNOWN)
        return;
    struct rec_block block = *wait;
    uint64_t example_ns = ns;
    if (place->blocker == BLOCKER_LOCK) {
        struct turn turn = trace_lock(pass, place, wait);
        block = *turn.next;
        block.thread = wait->thread;
        block.start_ns = turn.from_ns;
        if (turn.blocked_ns + turn.queued_ns <= turn.ns / 2)
            example_ns = ns / UNEXPLAINED_PART + 1;
    }
    struct why_who who = why_waker_of(pass->view, &block);
    struct why_waker *at = place->wakers, *last = at + WHY_WAKERS - 1;
    while (at < last && at->ns && strcmp(at->hops[0].who.process, who.process) != 0)
        at++;
    if (at->ns && strcmp(at->hops[0].who.process, who.process) != 0) {
        if (at->ns >= ns)
            return;
        at->ns = at->example_ns = 0;
    }
    at->ns += ns;
    if (example_ns > at->example_ns) {
        at->example_ns = example_ns;
        at->passed_on = block.end_ns != wait->end_ns;
        follow(pass, &block, at);
    }
    for (; at > place->wakers && at[-1].ns < at->ns; at--) {
        struct why_waker rarer = at[-1];
        at[-1] = *at;
        *at = rarer;
    }
}
