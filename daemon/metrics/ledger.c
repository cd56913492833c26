#include "metrics/ledger.h"

#include <math.h>

#include "base/array.h"
#include "metrics/exposition.h"
#include "recording/wait_histogram.h"

#define HALF_LIFE_NS (300 * NS_PER_S)

enum {
    ACCOUNTS_MAX = 2048,
    /* A newcomer must be this many times as busy to take a place, so that series do not flap. */
    INCUMBENCY = 2,
    FIRST_BOUND_SHIFT = 12,
};

/* Powers of four, in nanoseconds: each is an edge of the recording's buckets, so counts are exact.
 */
static const char *const bounds[] = {"4.096e-06",   "1.6384e-05",  "6.5536e-05",  "0.000262144",
                                     "0.001048576", "0.004194304", "0.016777216", "0.067108864",
                                     "0.268435456", "1.073741824", "+Inf"};
#define BOUNDS G_N_ELEMENTS(bounds)

struct amounts {
    uint64_t cpu_ns, wait_ns, throttled_ns;
    uint64_t waits[BOUNDS];
};

struct account {
    char *labels;
    struct amounts shown, fresh;
    double load; /* time on a CPU or waiting for one, fading with age */
    uint64_t active_ns;
    bool active, listed;
};

struct ledger {
    GMutex lock;
    GHashTable *accounts; /* by labels */
    struct account rest;
    uint64_t written_ns;
    bool has_waits;
};

static void account_free(void *account)
{
    g_free(((struct account *)account)->labels);
    g_free(account);
}

struct ledger *ledger_new(void)
{
    struct ledger *ledger = g_new0(struct ledger, 1);
    g_mutex_init(&ledger->lock);
    ledger->accounts = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, account_free);
    ledger->rest.labels = exposition_labels(&(struct rec_cgroup){.unit = "[others]"});
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    g_hash_table_unref(ledger->accounts);
    g_free(ledger->rest.labels);
    g_mutex_clear(&ledger->lock);
    g_free(ledger);
}

static struct amounts *charge(struct ledger *ledger, const char *labels, uint64_t cpu_ns,
                              uint64_t wait_ns)
{
    struct account *account = g_hash_table_lookup(ledger->accounts, labels);
    if (!account && g_hash_table_size(ledger->accounts) >= ACCOUNTS_MAX) {
        account = &ledger->rest;
    } else if (!account) {
        account = g_new0(struct account, 1);
        account->labels = g_strdup(labels);
        g_hash_table_insert(ledger->accounts, account->labels, account);
    }
    account->active = true;
    account->load += (double)(cpu_ns + wait_ns);
    account->fresh.cpu_ns += cpu_ns;
    account->fresh.wait_ns += wait_ns;
    return &account->fresh;
}

static size_t bound_of(unsigned bucket)
{
    uint64_t units = wait_bucket_floor(bucket) >> FIRST_BOUND_SHIFT;
    return units ? MIN((g_bit_storage(units) + 1) / 2, BOUNDS - 1) : 0;
}

void ledger_add_digest(struct ledger *ledger, const struct sched_digest *digest,
                       const char *const *labels)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&ledger->lock);
    ledger->has_waits = true;
    const struct rec_bucket *bucket = (void *)digest->buckets->data;
    const struct rec_holder *holder = (void *)digest->activity_holders->data;
    array_each (struct rec_activity, activity, digest->activities) {
        if (!(activity->run_ns || activity->wait_ns || activity->bucket_count ||
              activity->holder_count))
            continue;
        struct amounts *fresh =
            charge(ledger, labels[activity->thread - 1], activity->run_ns, activity->wait_ns);
        for (uint32_t i = 0; i < activity->bucket_count; i++, bucket++)
            fresh->waits[bound_of(bucket->bucket)] += bucket->count;
        for (uint32_t i = 0; i < activity->holder_count; i++, holder++)
            fresh->throttled_ns += holder->kind == REC_HOLDER_QUOTA ? holder->ns : 0;
    }
}

void ledger_add_cpu(struct ledger *ledger, const char *labels, uint64_t ns)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&ledger->lock);
    charge(ledger, labels, ns, 0);
}

static void move_amounts(struct amounts *to, struct amounts *from)
{
    to->cpu_ns += from->cpu_ns;
    to->wait_ns += from->wait_ns;
    to->throttled_ns += from->throttled_ns;
    for (size_t i = 0; i < BOUNDS; i++)
        to->waits[i] += from->waits[i];
    *from = (struct amounts){0};
}

static double claim_of(const struct account *account)
{
    return account->load * (account->listed ? INCUMBENCY : 1);
}

static int strongest_claim_first(const void *left, const void *right)
{
    double a = claim_of(*(struct account *const *)left),
           b = claim_of(*(struct account *const *)right);
    return (a < b) - (a > b);
}

static GPtrArray *rank_accounts(struct ledger *ledger, uint64_t now_ns)
{
    double fading = exp2(-(double)(now_ns - ledger->written_ns) / HALF_LIFE_NS);
    GPtrArray *ranked = g_ptr_array_new();
    GHashTableIter each;
    g_hash_table_iter_init(&each, ledger->accounts);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        struct account *account = value;
        if (account->active)
            account->active_ns = now_ns;
        if (!account->active &&
            (!account->listed || now_ns - account->active_ns > LEDGER_IDLE_NS)) {
            move_amounts(&ledger->rest.fresh, &account->fresh);
            g_hash_table_iter_remove(&each);
            continue;
        }
        account->active = false;
        account->load *= ledger->written_ns ? fading : 1;
        g_ptr_array_add(ranked, account);
    }
    ledger->written_ns = now_ns;
    g_ptr_array_sort(ranked, strongest_claim_first);
    return ranked;
}

/* Returns the accounts that have a series. A new one keeps its amounts back for the next write. */
static GPtrArray *settle(struct ledger *ledger, uint64_t now_ns, bool is_last, bool *has_waits)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&ledger->lock);
    *has_waits = ledger->has_waits;
    GPtrArray *ranked = rank_accounts(ledger, now_ns);
    for (unsigned i = 0; i < ranked->len; i++) {
        struct account *account = ranked->pdata[i];
        if (i >= LEDGER_SERIES_MAX) {
            move_amounts(&ledger->rest.fresh, &account->fresh);
            account->shown = (struct amounts){0};
        } else if (account->listed || is_last) {
            move_amounts(&account->shown, &account->fresh);
        }
        account->listed = i < LEDGER_SERIES_MAX;
    }
    move_amounts(&ledger->rest.shown, &ledger->rest.fresh);
    g_ptr_array_set_size(ranked, (int)MIN(ranked->len, LEDGER_SERIES_MAX));
    g_ptr_array_add(ranked, &ledger->rest);
    return ranked;
}

#define CPU "profd_unit_cpu_seconds_total"
#define THROTTLED "profd_unit_throttled_seconds_total"
#define WAITS "profd_unit_runqueue_wait_seconds"

static void put_histogram(GString *text, const struct account *account)
{
    g_autoptr(GString) labels = g_string_new(account->labels);
    size_t common = g_string_append(labels, ",le=\"")->len;
    uint64_t count = 0;
    for (size_t i = 0; i < BOUNDS; i++) {
        g_string_append(g_string_truncate(labels, common), bounds[i]);
        g_string_append_c(labels, '"');
        count += account->shown.waits[i];
        exposition_count(text, WAITS "_bucket", labels->str, count);
    }
    exposition_seconds(text, WAITS "_sum", account->labels, account->shown.wait_ns);
    exposition_count(text, WAITS "_count", account->labels, count);
}

void ledger_write(struct ledger *ledger, uint64_t now_ns, bool is_last, GString *text)
{
    bool has_waits;
    g_autoptr(GPtrArray) listed = settle(ledger, now_ns, is_last, &has_waits);
    const struct account *const *accounts = (void *)listed->pdata;
    exposition_family(text, CPU, "counter", "Time that threads spent on a CPU.");
    for (unsigned i = 0; i < listed->len; i++)
        exposition_seconds(text, CPU, accounts[i]->labels, accounts[i]->shown.cpu_ns);
    if (!has_waits)
        return;
    exposition_family(text, THROTTLED, "counter", "Time that threads were held by a CPU quota.");
    for (unsigned i = 0; i < listed->len; i++)
        exposition_seconds(text, THROTTLED, accounts[i]->labels, accounts[i]->shown.throttled_ns);
    exposition_family(text, WAITS, "histogram", "How long runnable threads waited for a CPU.");
    for (unsigned i = 0; i < listed->len; i++)
        put_histogram(text, accounts[i]);
}
