/*
 * Decides which waits matter. Most blocked time is threads with nothing to do, so length alone says
 * little. Each place gets a score, in nanoseconds, that can be set against the wait for a CPU.
 */
#include "analysis/why_parts.h"

#include <string.h>

#include "analysis/blocker.h"
#include "base/amounts.h"
#include "base/clock.h"
#include "base/order.h"

#define STALL_NS (20 * NS_PER_MS) /* no shorter wait is unusual, or a cause by itself */
#define HUNG_NS NS_PER_S
#define WORKING_NS (100 * NS_PER_MS) /* a thread that stops sooner was only starting up */

enum {
    TIMES_USUAL = 20,    /* an unusual wait, against the thread's mean */
    TIMES_RUNNER_UP = 4, /* and against its next longest in that place */
    TIMES_STARVED = 20,  /* a program's wait for a CPU, against its running */
    HABIT_WAITS = 3,
    POOL_THREADS = 3,
    INACTIVE_PART = 10, /* of the demand for CPU, left to threads that do not count as active */
    WORKER_PART = 20,   /* a worker runs for this part of what the busiest thread does */
    RUNNING_PART = 10,  /* a cause takes this part of the running time */
    RANGE_PART = 100,   /* and this part of the range, unless it has a stall */
};

/* What a wait that may well be for more work counts for. */
static double doubt(enum blocker blocker)
{
    switch (blocker) {
    case BLOCKER_INPUT:
    case BLOCKER_THREAD:
        return 0.1;
    case BLOCKER_EVENTS:
        return 0;
    default:
        return 0.02;
    }
}

static bool is_habit(const struct why_stay *stay, const struct why_stay *past)
{
    return stay->ended_waits + (past ? past->ended_waits : 0) >= HABIT_WAITS;
}

/*
 * A thread that has stopped working may only have finished, so its wait counts for no more than a
 * part of the time that it worked: if it was short of CPU then, that still comes first.
 */
static uint64_t stuck_score_ns(const struct why_thread *thread, const struct why_stay *stay,
                               const struct why_thread *past)
{
    const struct why_stall *wait = &stay->longest;
    const struct why_stay *past_stay =
        past ? g_hash_table_lookup(past->stays, stay->place->key) : NULL;
    uint64_t runner_up_ns = stay->second_longest_ns;
    uint64_t other_ns = excess_of(thread->blocked_ns, stay->longest_inside_ns);
    uint64_t switches = thread->switches, working_ns = 0;
    if (thread->has_worked && thread->first_ran_ns < wait->start_ns)
        working_ns =
            MIN(thread->working_ns, excess_of(thread->lifetime_ns, stay->longest_inside_ns));
    /* What it did after the wait is no sign that the wait interrupted anything. */
    working_ns = MIN(working_ns, (uint64_t)(wait->start_ns - thread->first_ran_ns));
    if (past && past->has_worked) {
        bool same_wait = past_stay && past_stay->longest_first_ns == stay->longest_first_ns;
        if (past_stay)
            runner_up_ns =
                MAX(runner_up_ns, same_wait ? past_stay->second_longest_ns : past_stay->longest.ns);
        other_ns += excess_of(past->blocked_ns, same_wait ? past_stay->longest_inside_ns : 0);
        switches += past->switches;
        working_ns +=
            MIN(past->working_ns,
                excess_of(past->lifetime_ns, same_wait ? past_stay->longest_inside_ns : 0));
    }
    if (working_ns < WORKING_NS || wait->older || wait->ns < STALL_NS ||
        wait->ns / TIMES_RUNNER_UP < runner_up_ns ||
        wait->ns / TIMES_USUAL < other_ns / MAX(switches, 1))
        return 0;

    enum blocker blocker = stay->place->blocker;
    bool habit = is_habit(stay, past_stay);
    bool in_pool = blocker == BLOCKER_THREAD && stay->place->visitors > 1;
    if (blocker == BLOCKER_CHILD || (habit && (blocker == BLOCKER_EVENTS || in_pool)))
        return 0;
    return MIN(stay->longest_inside_ns, working_ns / (habit ? 10 : 3));
}

static void judge_stay(struct why *why, const struct why_thread *thread,
                       const struct why_stay *stay, const struct why_thread *past)
{
    struct why_place *place = stay->place;
    const struct why_stall *wait = &stay->longest;
    place->threads++;
    place->lifetime_ns += thread->lifetime_ns;
    place->run_ns += thread->run_ns;
    place->routine_ns += excess_of(stay->ns, stay->longest_inside_ns);
    place->hung_threads += wait->ongoing && (wait->older || wait->ns >= HUNG_NS);

    uint64_t stuck_ns =
        blocker_is_involuntary(place->blocker) ? 0 : stuck_score_ns(thread, stay, past);
    if (stuck_ns)
        why_offer_stall(why, wait);
    /* Of a stuck thread and an idle pool in one place, the former is shown. */
    if (stuck_ns > place->stuck_score_ns ||
        (!place->stuck_score_ns && wait->ns > place->longest.ns))
        why_stall_copy(&place->longest, wait);
    place->stuck_score_ns = MAX(place->stuck_score_ns, stuck_ns);
    place->stuck_ns += stuck_ns ? stay->longest_inside_ns : 0;
    place->stuck_threads += stuck_ns > 0;
}

void why_judge_thread(struct why *why, const struct why_thread *thread,
                      const struct why_thread *past)
{
    why->threads++;
    why->busiest_run_ns = MAX(why->busiest_run_ns, thread->run_ns);
    uint64_t demand_ns = thread->run_ns + thread->wait_ns;
    unsigned bits = g_bit_storage(demand_ns);
    why->by_demand[bits].threads++;
    why->by_demand[bits].demand_ns += demand_ns;
    why->by_demand[bits].lifetime_ns += thread->lifetime_ns;
    GHashTableIter each;
    g_hash_table_iter_init(&each, thread->stays);
    for (void *stay; g_hash_table_iter_next(&each, NULL, &stay);)
        judge_stay(why, thread, stay, past);
}

bool why_wants_history(const struct why *why)
{
    GHashTableIter threads, stays;
    g_hash_table_iter_init(&threads, why->threads_by_id);
    for (void *thread, *value; g_hash_table_iter_next(&threads, &thread, NULL);) {
        g_hash_table_iter_init(&stays, ((struct why_thread *)thread)->stays);
        while (g_hash_table_iter_next(&stays, NULL, &value)) {
            const struct why_stall *wait = &((struct why_stay *)value)->longest;
            if (wait->ns >= HUNG_NS && !wait->older && doubt(wait->blocker) > 0 &&
                !blocker_is_involuntary(wait->blocker) && wait->start_ns < why->covered.since_ns &&
                wait->start_ns > why->covered.since_ns - WHY_HISTORY_NS)
                return true;
        }
    }
    return false;
}

/*
 * Whether the unusual waits here were ended by another process that had been busy or held up.
 * Threads with nothing to do are woken by one that had nothing to do either.
 */
static bool was_kept_waiting(const struct why_place *place)
{
    const struct why_waker *waker = &place->wakers[0];
    if (place->longest.ongoing || waker->ns <= place->stuck_ns / 2 ||
        waker->hops[0].who.pid == place->longest.who.pid)
        return false;
    const struct why_hop *last = why_last_thread(waker);
    if (last->blocked_ns)
        return blocker_is_involuntary(last->blocker);
    return last->before || last->queued_ns;
}

/* A routine wait counts for one thread, and by how hard that works. */
static void score(const struct why *why, struct why_place *place)
{
    double work = (double)place->run_ns / place->threads / (double)MAX(why->busiest_run_ns, 1);
    double routine = doubt(place->blocker) * work * (double)place->routine_ns / place->threads;
    uint64_t stuck_ns = was_kept_waiting(place) ? place->stuck_ns : place->stuck_score_ns;
    bool is_pool = place->threads >= POOL_THREADS &&
                   (place->blocker == BLOCKER_THREAD || place->blocker == BLOCKER_INPUT);
    if (blocker_is_involuntary(place->blocker)) {
        place->verdict = WHY_HELD_UP;
        place->score_ns = place->ns;
    } else if ((double)stuck_ns > routine) {
        place->verdict = WHY_STUCK;
        place->score_ns = stuck_ns;
    } else if (routine > 0 && work * WORKER_PART >= 1 && !is_pool) {
        place->verdict = WHY_ROUTINE;
        place->score_ns = (uint64_t)routine;
    } else {
        place->verdict = WHY_IDLE;
    }
}

/* Among idle places, those of the threads that do the work come first. */
static __int128 prominence(const struct why_place *place)
{
    return (__int128)(place->run_ns / place->threads / NS_PER_MS + 1) * place->ns;
}

static int compare_places(const void *left, const void *right)
{
    const struct why_place *a = *(void *const *)left, *b = *(void *const *)right;
    int order = order_of(b->score_ns, a->score_ns) ?: order_of(prominence(b), prominence(a));
    return order ?: strcmp(a->key, b->key);
}

static uint64_t longest_cpu_wait_ns(const struct why *why)
{
    for (unsigned i = 0; i < why->stalls->len; i++)
        if (!g_array_index(why->stalls, struct why_stall, i).stack)
            return g_array_index(why->stalls, struct why_stall, i).ns;
    return 0;
}

static bool is_felt(const struct why *why, uint64_t ns, uint64_t longest_ns)
{
    uint64_t span_ns = MIN(why->covered_ns, why_total_ns(&why->times));
    return ns > why->times.running_ns / RUNNING_PART &&
           (ns > span_ns / RANGE_PART || longest_ns >= STALL_NS);
}

static void count_active(struct why *why)
{
    const struct why_times *times = &why->times;
    uint64_t all_ns = times->running_ns + times->waiting_ns + times->throttled_ns, left_ns = all_ns;
    for (size_t bits = G_N_ELEMENTS(why->by_demand); bits-- && left_ns > all_ns / INACTIVE_PART;) {
        why->active_threads += why->by_demand[bits].threads;
        why->active_lifetime_ns += why->by_demand[bits].lifetime_ns;
        left_ns = excess_of(left_ns, why->by_demand[bits].demand_ns);
    }
}

static const struct why_place *felt_place(const struct why *why)
{
    const struct why_place *first = why->places->len ? why->places->pdata[0] : NULL;
    bool felt = first && first->verdict != WHY_IDLE &&
                (why_is_stuck_now(first) || is_felt(why, why_place_ns(first), first->longest.ns));
    return felt ? first : NULL;
}

/*
 * While a lock's holder waits for a CPU, so in effect do those who need the lock. In a long queue
 * few holders are traced; but if the whole program is starved, one of its own that did not block is
 * too.
 */
static uint64_t starved_part_ns(const struct why *why, const struct why_place *place)
{
    uint64_t traced_ns = share_of(place->score_ns, place->starved_ns, place->traced_ns);
    uint64_t queued_ns = why->times.waiting_ns + why->times.throttled_ns;
    const struct why_waker *waker = &place->wakers[0];
    if (place->blocker != BLOCKER_LOCK || !waker->ns || !waker->hops[0].who.pid ||
        queued_ns < TIMES_STARVED * why->times.running_ns)
        return traced_ns;
    const struct why_hop *holder = why_last_thread(waker);
    if (holder->blocked_ns || strcmp(holder->who.process, place->longest.who.process) != 0)
        return traced_ns;
    return MAX(traced_ns, share_of(place->score_ns, queued_ns, queued_ns + why->times.running_ns));
}

static enum why_cause cause_of(const struct why *why)
{
    const struct why_times *times = &why->times;
    if (!why_total_ns(times))
        return WHY_NO_DATA;
    uint64_t queued_ns = times->waiting_ns + times->throttled_ns;
    if (times->unknown_ns > why_total_ns(times) / 2)
        return WHY_CAUSE_UNKNOWN;

    const struct why_place *first = felt_place(why);
    uint64_t starved_ns = first ? starved_part_ns(why, first) : 0;
    if (why->short_of_cpu && (!first || queued_ns + starved_ns >= first->score_ns - starved_ns))
        return times->throttled_ns > times->waiting_ns ? WHY_CAUSE_QUOTA : WHY_CAUSE_CPU;
    if (first &&
        (first->verdict != WHY_ROUTINE || first->ns / first->threads > why->busiest_run_ns))
        return WHY_CAUSE_BLOCKED;
    return why->active_threads && times->running_ns > why->active_lifetime_ns / RUNNING_PART
               ? WHY_CAUSE_RUNNING
               : WHY_CAUSE_IDLE;
}

/* Many threads can have no block sampled. Where the rest of the program is idle, so are they. */
static bool is_among_idle(const struct why *why, const struct why_place *place)
{
    uint64_t idle_ns = 0, other_ns = 0;
    for (unsigned i = 0; i < why->places->len; i++) {
        const struct why_place *other = why->places->pdata[i];
        if (other != place && strcmp(other->longest.who.process, place->longest.who.process) == 0)
            *(other->verdict == WHY_IDLE ? &idle_ns : &other_ns) += other->ns;
    }
    return idle_ns > other_ns;
}

static void score_places(struct why *why)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, why->places_by_key);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        score(why, value);
        g_ptr_array_add(why->places, value);
    }
    for (unsigned i = 0; i < why->places->len; i++) {
        struct why_place *place = why->places->pdata[i];
        if (place->verdict == WHY_ROUTINE && place->threads >= POOL_THREADS &&
            strcmp(place->longest.stack->folded, NO_STACK) == 0 && is_among_idle(why, place)) {
            place->verdict = WHY_IDLE;
            place->score_ns = 0;
        }
    }
    g_ptr_array_sort(why->places, compare_places);
}

void why_rank(struct why *why)
{
    score_places(why);
    for (unsigned i = 0; i < why->places->len; i++) {
        const struct why_place *place = why->places->pdata[i];
        if (place->verdict == WHY_IDLE)
            why->idle_ns += place->ns;
        else if (place->verdict == WHY_STUCK)
            why->idle_ns += excess_of(place->ns, place->stuck_ns);
        if (place->verdict == WHY_ROUTINE && place->longest.ns && place->blocker != BLOCKER_SLEEP)
            why_offer_stall(why, &place->longest);
    }
    count_active(why);
    const struct why_place *first = felt_place(why);
    why->held_up = first && (first->verdict == WHY_HELD_UP ||
                             (first->verdict == WHY_STUCK && was_kept_waiting(first)));
    why->short_of_cpu =
        is_felt(why, why->times.waiting_ns + why->times.throttled_ns, longest_cpu_wait_ns(why));
    why->cause = cause_of(why);
}
