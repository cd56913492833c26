/*
 * Who has had one CPU lately. A wait is charged from this when it ends, so most switches need not
 * touch the threads that wait. Private to the timeline.
 */
#pragma once

#include "sched/holders.h"

enum {
    MOST_TURNS = 64
};

/* It began when the one before it ended, or else nobody waited between the two. */
struct turn {
    struct thread *holder;
    uint64_t end_ns;
};

struct turns {
    uint32_t ended;               /* the holders of these are referenced */
    struct turn list[MOST_TURNS]; /* those, and then the present one */
};

/* Brings the present turn up to now, as it must be before a charge. */
static inline struct turns *turns_until(struct turns *turns, struct thread *holder, uint64_t now_ns)
{
    turns->list[turns->ended] = (struct turn){holder, now_ns};
    return turns;
}

/* Charges the time from since_ns until now to those who had it. */
static inline void turns_charge(const struct turns *turns, uint64_t since_ns,
                                const struct thread *waiter, struct holders *holders)
{
    const struct turn *present = &turns->list[turns->ended], *turn = present;
    while (turn > turns->list && turn[-1].end_ns > since_ns)
        turn--;
    for (; turn <= present; since_ns = turn++->end_ns)
        if (turn->end_ns > since_ns)
            holders_add(holders, waiter, turn->holder, turn->end_ns - since_ns);
}
