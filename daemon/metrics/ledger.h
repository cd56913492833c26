/*
 * CPU time, run-queue waits and throttling by unit and container, as Prometheus counters. The
 * busiest have series of their own, and the rest share one. Safe to call from any thread.
 *
 * So that rate() holds, a series starts at zero, never falls, and hands nothing on when it ends.
 */
#pragma once

#include "base/clock.h"
#include "sched/digest.h"

enum {
    LEDGER_SERIES_MAX = 100 /* besides the shared one */
};
#define LEDGER_IDLE_NS (900 * NS_PER_S)

typedef struct ledger ledger_t;

struct ledger *ledger_new(void);
void ledger_free(struct ledger *ledger);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ledger_t, ledger_free)

/* labels has exposition_labels() for each of the digest's tasks. The digest is not yet written. */
void ledger_add_digest(struct ledger *ledger, const struct sched_digest *digest,
                       const char *const *labels);
/* For when the scheduler is not traced. */
void ledger_add_cpu(struct ledger *ledger, const char *labels, uint64_t ns);

/* Decides who has a series now, and appends them all. Only one thread may call it. */
void ledger_write(struct ledger *ledger, uint64_t now_ns, bool is_last, GString *text);
