#include "sched/holders.h"

#include <string.h>

#include "sched/thread.h"

enum {
    TIER_THREADS,
    TIER_PROCESSES,
    TIER_NAMESAKES,
    TIER_CGROUPS
};

static const struct tier {
    enum rec_holder_kind kind;
    uint8_t first, room;
} tiers[HOLDER_TIERS] = {
    {REC_HOLDER_THREAD, 0, HOLDER_THREADS},
    {REC_HOLDER_PROCESS, HOLDER_THREADS, HOLDER_GROUPS},
    {REC_HOLDER_NAMESAKES, HOLDER_THREADS + HOLDER_GROUPS, HOLDER_GROUPS},
    {REC_HOLDER_CGROUP, HOLDER_THREADS + 2 * HOLDER_GROUPS, HOLDER_GROUPS + 1},
};

// NOLINTBEGIN(bugprone-macro-parentheses): tier and slot are declared here
#define each_slot(tier, slot, holders)                                                          \
    for (int tier = 0; (tier) < HOLDER_TIERS; (tier)++)                                         \
        for (int slot = tiers[tier].first; (slot) < tiers[tier].first + (holders)->count[tier]; \
             (slot)++)
// NOLINTEND(bugprone-macro-parentheses)

static inline bool are_alike(int tier, const struct thread *a, const struct thread *b)
{
    if (tier == TIER_PROCESSES)
        return a->info.pid == b->info.pid && a->info.process_start_ns == b->info.process_start_ns;
    if (tier == TIER_NAMESAKES &&
        strncmp(a->info.process_name, b->info.process_name, TASK_NAME_BYTES) != 0)
        return false;
    return tier == TIER_THREADS ? a == b : a->info.cgroup_id == b->info.cgroup_id;
}

/* One process can be crowded into any tier, and must not pass for many there. */
static inline void join(struct holder *slot, struct holder added, int tier)
{
    slot->ns += added.ns;
    slot->breadth = MAX(slot->breadth, added.breadth);
    while (slot->breadth < tier && !are_alike(slot->breadth, slot->thread, added.thread))
        slot->breadth++;
}

/* Returns what had to make room, with its reference; or nothing. The waiter's own kin never do. */
static inline struct holder add_to_tier(struct holders *holders, int tier,
                                        const struct thread *waiter, struct holder added)
{
    struct holder *slots = &holders->slots[tiers[tier].first];
    uint8_t count = holders->count[tier];
    for (uint8_t i = 0; i < count; i++) {
        if (are_alike(tier, slots[i].thread, added.thread)) {
            join(&slots[i], added, tier);
            return (struct holder){0};
        }
    }
    thread_ref(added.thread);
    if (count < tiers[tier].room) {
        slots[holders->count[tier]++] = added;
        return (struct holder){0};
    }
    struct holder *briefest = are_alike(tier, slots->thread, waiter) ? &slots[1] : slots;
    for (uint8_t i = 1; i < count; i++)
        if (slots[i].ns < briefest->ns && !are_alike(tier, slots[i].thread, waiter))
            briefest = &slots[i];
    struct holder evicted = *briefest;
    *briefest = added;
    return evicted;
}

static inline void add_from_tier(struct holders *holders, int tier, const struct thread *waiter,
                                 struct holder added)
{
    struct holder evicted = add_to_tier(holders, tier, waiter, added);
    while (evicted.thread) {
        added = evicted;
        evicted.thread = NULL;
        if (++tier < HOLDER_TIERS)
            evicted = add_to_tier(holders, tier, waiter, added);
        else
            holders->ns_without_thread[REC_HOLDER_OTHERS] += added.ns;
        thread_unref(added.thread);
    }
}

void holders_add(struct holders *holders, const struct thread *waiter, struct thread *holder,
                 uint64_t ns)
{
    if (holder->kind == REC_HOLDER_THREAD)
        add_from_tier(holders, TIER_THREADS, waiter, (struct holder){holder, ns, TIER_THREADS});
    else
        holders->ns_without_thread[holder->kind] += ns;
}

void holders_add_all(struct holders *holders, const struct thread *waiter,
                     const struct holders *more)
{
    for (int kind = 0; kind <= REC_HOLDER_QUOTA; kind++)
        holders->ns_without_thread[kind] += more->ns_without_thread[kind];
    each_slot (tier, slot, more)
        add_from_tier(holders, tier, waiter, more->slots[slot]);
}

void holders_clear(struct holders *holders)
{
    each_slot (tier, slot, holders)
        thread_unref(holders->slots[slot].thread);
    memset(holders, 0, offsetof(struct holders, slots));
}

void holders_blame_quota(struct holders *holders, const struct thread *waiter, uint64_t ns)
{
    uint64_t *without_thread = holders->ns_without_thread;
    uint64_t idle_ns = MIN(ns, without_thread[REC_HOLDER_IDLE]);
    without_thread[REC_HOLDER_IDLE] -= idle_ns;
    without_thread[REC_HOLDER_QUOTA] += idle_ns;

    uint64_t *strangers[HOLDER_ROWS] = {&without_thread[REC_HOLDER_OUTSIDE],
                                        &without_thread[REC_HOLDER_OTHERS]};
    size_t count = 2;
    each_slot (tier, slot, holders)
        if (holders->slots[slot].thread->info.cpu_group != waiter->info.cpu_group)
            strangers[count++] = &holders->slots[slot].ns;
    uint64_t total_ns = 0;
    for (size_t i = 0; i < count; i++)
        total_ns += *strangers[i];
    for (size_t i = 0; i < count && total_ns; i++) {
        uint64_t share = (unsigned __int128)*strangers[i] * MIN(ns - idle_ns, total_ns) / total_ns;
        *strangers[i] -= share;
        without_thread[REC_HOLDER_QUOTA] += share;
    }
}

static uint32_t insert_row(struct holder_row *rows, uint32_t count, struct holder_row row)
{
    if (!row.ns)
        return count;
    uint32_t at = count;
    for (; at && rows[at - 1].ns < row.ns; at--)
        rows[at] = rows[at - 1];
    rows[at] = row;
    return count + 1;
}

uint32_t holders_list(const struct holders *holders, struct holder_row rows[HOLDER_ROWS])
{
    uint32_t count = 0;
    for (int kind = REC_HOLDER_IDLE; kind <= REC_HOLDER_QUOTA; kind++)
        count = insert_row(rows, count,
                           (struct holder_row){kind, NULL, holders->ns_without_thread[kind]});
    each_slot (tier, slot, holders) {
        const struct holder *holder = &holders->slots[slot];
        int breadth = MAX(holder->breadth, MIN(tier, TIER_PROCESSES));
        count = insert_row(rows, count,
                           (struct holder_row){tiers[breadth].kind, holder->thread, holder->ns});
    }
    return count;
}
