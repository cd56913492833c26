#include "sched/holders.h"

#include <string.h>

#include "base/clock.h"
#include "sched/thread.h"

/* Making room is costly, so in a crowd it is done once for this much waiting. */
#define DRAWN_NS NS_PER_MS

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
        memcmp(a->info.process_name, b->info.process_name, TASK_NAME_BYTES) != 0)
        return false;
    return tier == TIER_THREADS ? a == b : a->info.cgroup_id == b->info.cgroup_id;
}

/* One process can be crowded into any tier, and must not pass for many there. */
static void join(struct holders *holders, int tier, int slot, struct holder added, uint8_t breadth)
{
    holders->slots[slot].ns += added.ns;
    breadth = MAX(breadth, holders->breadths[slot]);
    while (breadth < tier && !are_alike(breadth, holders->slots[slot].thread, added.thread))
        breadth++;
    holders->breadths[slot] = breadth;
}

/* The waiter's own kin never have to make room. */
static int briefest_slot(const struct holders *holders, int tier, const struct thread *waiter)
{
    const struct holder *slots = holders->slots;
    int first = tiers[tier].first;
    int briefest = first + are_alike(tier, slots[first].thread, waiter);
    for (int slot = first + 1; slot < first + tiers[tier].room; slot++)
        if (slots[slot].ns < slots[briefest].ns && !are_alike(tier, slots[slot].thread, waiter))
            briefest = slot;
    return briefest;
}

/* Takes over the reference of added. */
static void admit(struct holders *holders, int tier, const struct thread *waiter,
                  struct holder added, uint8_t breadth)
{
    for (; tier < HOLDER_TIERS; tier++) {
        int slot = tiers[tier].first, end = slot + holders->count[tier];
        while (slot < end && !are_alike(tier, holders->slots[slot].thread, added.thread))
            slot++;
        if (slot < end) {
            join(holders, tier, slot, added, breadth);
            thread_unref(added.thread);
            return;
        }
        bool has_room = holders->count[tier] < tiers[tier].room;
        slot = has_room ? end : briefest_slot(holders, tier, waiter);
        struct holder evicted = has_room ? added : holders->slots[slot];
        uint8_t evicted_breadth = holders->breadths[slot];
        holders->slots[slot] = added;
        holders->breadths[slot] = breadth;
        holders->count[tier] += has_room;
        if (has_room)
            return;
        added = evicted;
        breadth = evicted_breadth;
    }
    holders->ns_without_thread[REC_HOLDER_OTHERS] += added.ns;
    thread_unref(added.thread);
}

static void admit_drawn(struct holders *holders, const struct thread *waiter)
{
    if (holders->drawn.thread)
        admit(holders, TIER_THREADS, waiter, holders->drawn, TIER_THREADS);
    holders->drawn = (struct holder){0};
}

/* Each turn's chance to be the one that stands is its share of the time. */
G_GNUC_NO_INLINE static void draw(struct holders *holders, const struct thread *waiter,
                                  struct thread *holder, uint64_t ns)
{
    struct holder *drawn = &holders->drawn;
    drawn->ns += ns;
    uint32_t dice = hash_word(drawn->ns << 32, ns);
    if (!drawn->thread || (dice * drawn->ns >> 32) < ns) {
        thread_ref(holder);
        if (drawn->thread)
            thread_unref(drawn->thread);
        drawn->thread = holder;
    }
    if (drawn->ns >= DRAWN_NS)
        admit_drawn(holders, waiter);
}

void holders_add(struct holders *holders, const struct thread *waiter, struct thread *holder,
                 uint64_t ns)
{
    if (holder->kind != REC_HOLDER_THREAD) {
        holders->ns_without_thread[holder->kind] += ns;
        return;
    }
    uint8_t count = holders->count[TIER_THREADS];
    for (uint8_t slot = 0; slot < count; slot++) {
        if (holders->slots[slot].thread == holder) {
            holders->slots[slot].ns += ns;
            return;
        }
    }
    if (count < HOLDER_THREADS)
        holders->slots[holders->count[TIER_THREADS]++] = (struct holder){thread_ref(holder), ns};
    else if (ns < DRAWN_NS)
        draw(holders, waiter, holder, ns);
    else
        admit(holders, TIER_THREADS, waiter, (struct holder){thread_ref(holder), ns}, TIER_THREADS);
}

void holders_add_all(struct holders *holders, const struct thread *waiter,
                     const struct holders *more)
{
    for (int kind = 0; kind <= REC_HOLDER_QUOTA; kind++)
        holders->ns_without_thread[kind] += more->ns_without_thread[kind];
    if (more->drawn.thread)
        holders_add(holders, waiter, more->drawn.thread, more->drawn.ns);
    each_slot (tier, slot, more) {
        struct holder added = more->slots[slot];
        if (tier == TIER_THREADS)
            holders_add(holders, waiter, added.thread, added.ns);
        else
            admit(holders, tier, waiter, (struct holder){thread_ref(added.thread), added.ns},
                  more->breadths[slot]);
    }
}

struct holders *holders_new(void)
{
    struct holders *holders = g_new(struct holders, 1);
    memset(holders, 0, offsetof(struct holders, slots));
    return holders;
}

void holders_clear(struct holders *holders)
{
    if (holders->drawn.thread)
        thread_unref(holders->drawn.thread);
    each_slot (tier, slot, holders)
        thread_unref(holders->slots[slot].thread);
    memset(holders, 0, offsetof(struct holders, slots));
}

void holders_free(struct holders *holders)
{
    if (holders)
        holders_clear(holders);
    g_free(holders);
}

void holders_blame_quota(struct holders *holders, const struct thread *waiter, uint64_t ns)
{
    admit_drawn(holders, waiter);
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

uint32_t holders_list(struct holders *holders, const struct thread *waiter,
                      struct holder_row rows[HOLDER_ROWS])
{
    admit_drawn(holders, waiter);
    uint32_t count = 0;
    for (int kind = REC_HOLDER_IDLE; kind <= REC_HOLDER_QUOTA; kind++)
        count = insert_row(rows, count,
                           (struct holder_row){kind, NULL, holders->ns_without_thread[kind]});
    each_slot (tier, slot, holders) {
        const struct holder *holder = &holders->slots[slot];
        int breadth = MAX(holders->breadths[slot], MIN(tier, TIER_PROCESSES));
        count = insert_row(rows, count,
                           (struct holder_row){tiers[breadth].kind, holder->thread, holder->ns});
    }
    return count;
}
