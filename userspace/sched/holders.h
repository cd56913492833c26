/* Who had a CPU while a thread waited, in bounded space. Private to the timeline. */
#pragma once

#include "recording/model.h"

struct thread;

/*
 * When the threads are too many, the briefest joins the rest of its process; when those are, the
 * processes of its name; then its cgroup; and then the others. So a crowd is still blamed rightly.
 */
enum {
    HOLDER_THREADS = 5,
    HOLDER_GROUPS = 2,
    HOLDER_TIERS = 4
};
enum {
    HOLDER_SLOTS = HOLDER_THREADS + (HOLDER_TIERS - 1) * HOLDER_GROUPS + 1
};

struct holder {
    struct thread *thread; /* referenced */
    uint64_t ns;
};

struct holders {
    uint8_t count[HOLDER_TIERS];
    uint8_t breadths[HOLDER_SLOTS]; /* the first tier that finds all of a slot's threads alike */
    /* Brief turns of threads that found no room. One of them, by lot, stands for them all. */
    struct holder drawn;
    uint64_t ns_without_thread[REC_HOLDER_QUOTA + 1]; /* by kind */
    struct holder slots[HOLDER_SLOTS];
};

struct holders *holders_new(void);
void holders_free(struct holders *holders);

void holders_add(struct holders *holders, const struct thread *waiter, struct thread *holder,
                 uint64_t ns);
void holders_add_all(struct holders *holders, const struct thread *waiter,
                     const struct holders *more);
void holders_clear(struct holders *holders);

/*
 * Up to ns of the time were a CPU quota's doing. Its own group cannot have run then, so it is taken
 * from idle time, and then from the other holders alike.
 */
void holders_blame_quota(struct holders *holders, const struct thread *waiter, uint64_t ns);

struct holder_row {
    enum rec_holder_kind kind;
    struct thread *thread;
    uint64_t ns;
};

enum {
    HOLDER_ROWS = HOLDER_SLOTS + REC_HOLDER_QUOTA
};

/* Longest first. Returns how many there are. */
uint32_t holders_list(struct holders *holders, const struct thread *waiter,
                      struct holder_row rows[HOLDER_ROWS]);
