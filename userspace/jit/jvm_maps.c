#include "jit/jvm_maps.h"

#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/errand.h"
#include "base/fd.h"
#include "jit/jvm_checks.h"

#define WAIT_NS NS_PER_S
#define TIMEOUT_NS (5 * NS_PER_S)
/* A freed method's place may be another's by now, and nothing but a new map shows that. */
#define STALE_NS (30 * NS_PER_S)

/* Requests are paid for in time, and may run this far ahead: a JVM that warms up needs several. */
#define JVM_ADVANCE_NS (60 * NS_PER_S)
#define HOST_ADVANCE_NS (30 * NS_PER_S)
#define LEAST_PRICE_NS (5 * NS_PER_S)
enum {
    JVM_PRICE_PER_NS = 100,
    HOST_PRICE_PER_NS = 10,
};

#define PAUSE_IF_NOT_READY_NS (100 * NS_PER_MS)
#define PAUSE_AFTER_FAILURE_NS (10 * NS_PER_S)
#define LONGEST_PAUSE_NS (3600 * NS_PER_S)

struct permit {
    uint64_t from_ns, until_ns;
};

struct jvm_maps {
    struct errands *errands;
    uint64_t paid_until_ns;
    GMutex lock; /* of the rest */
    bool allows_all;
    GHashTable *permits; /* by pid */
};

struct jvm_maps *jvm_maps_new(void)
{
    struct jvm_maps *maps = g_new0(struct jvm_maps, 1);
    maps->errands = errands_new(WAIT_NS);
    g_mutex_init(&maps->lock);
    maps->permits = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return maps;
}

void jvm_maps_free(struct jvm_maps *maps)
{
    if (!maps)
        return;
    g_hash_table_unref(maps->permits);
    g_mutex_clear(&maps->lock);
    errands_free(maps->errands);
    g_free(maps);
}

void jvm_maps_allow_all(struct jvm_maps *maps, bool allowed)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&maps->lock);
    maps->allows_all = allowed;
}

static gboolean is_long_over(void *pid G_GNUC_UNUSED, void *permit, void *now_ns)
{
    return ((struct permit *)permit)->until_ns + STALE_NS < *(uint64_t *)now_ns;
}

void jvm_maps_allow(struct jvm_maps *maps, pid_t pid, uint64_t until_ns)
{
    struct permit permit = {clock_ns(CLOCK_MONOTONIC), until_ns};
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&maps->lock);
    g_hash_table_foreach_remove(maps->permits, is_long_over, &permit.from_ns);
    g_hash_table_insert(maps->permits, GINT_TO_POINTER(pid), g_memdup2(&permit, sizeof(permit)));
}

bool jvm_maps_is_due(struct jvm_maps *maps, const struct jvm_requests *requests, pid_t pid,
                     uint64_t sample_ns, bool has_name)
{
    if (sample_ns <= requests->asked_ns)
        return false;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&maps->lock);
    const struct permit *permit = g_hash_table_lookup(maps->permits, GINT_TO_POINTER(pid));
    bool permitted = permit && sample_ns < permit->until_ns;
    if (permitted && permit->from_ns > requests->asked_ns)
        return true;
    if (!(permitted || maps->allows_all) ||
        (has_name && requests->asked_ns && sample_ns < requests->asked_ns + STALE_NS))
        return false;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    return now_ns >= requests->asked_ns + requests->pause_ns &&
           now_ns + JVM_ADVANCE_NS >= requests->paid_until_ns &&
           now_ns + HOST_ADVANCE_NS >= maps->paid_until_ns;
}

struct request {
    struct jvm_target target;
    GError *error;
};

static void send_request(void *data)
{
    struct request *request = data;
    request->target.gid = jvm_effective_group(request->target.pid);
    jvm_request_perf_map(&request->target, TIMEOUT_NS, &request->error);
}

static void request_free(void *data)
{
    struct request *request = data;
    close_fd(&request->target.root_fd);
    g_clear_error(&request->error);
    g_free(request);
}

static GError *ask(struct errands *errands, struct jvm_target target)
{
    struct request *request = g_new0(struct request, 1);
    request->target = target;
    request->target.root_fd = fcntl(target.root_fd, F_DUPFD_CLOEXEC, 0);
    GError *error = NULL;
    if (errands_run(errands, send_request, request, request_free)) {
        error = g_steal_pointer(&request->error);
        request_free(request);
    } else {
        fail(&error, ETIMEDOUT, "JVM %d did not write its map within a second", target.pid);
    }
    return error;
}

bool jvm_maps_ask(struct jvm_maps *maps, struct jvm_requests *requests, struct jvm_target target)
{
    uint64_t now_ns = requests->asked_ns = clock_ns(CLOCK_MONOTONIC);
    g_autoptr(GError) error = ask(maps->errands, target);
    uint64_t took_ns = clock_ns(CLOCK_MONOTONIC) - now_ns;
    bool not_ready = error && error->code == EAGAIN;
    maps->paid_until_ns = MAX(maps->paid_until_ns, now_ns) + took_ns * HOST_PRICE_PER_NS;
    if (!not_ready)
        requests->paid_until_ns =
            MAX(requests->paid_until_ns, now_ns) + MAX(took_ns * JVM_PRICE_PER_NS, LEAST_PRICE_NS);

    uint64_t least_pause_ns = not_ready ? PAUSE_IF_NOT_READY_NS : PAUSE_AFTER_FAILURE_NS;
    requests->pause_ns =
        error ? CLAMP(2 * requests->pause_ns, least_pause_ns, LONGEST_PAUSE_NS) : 0;
    g_free(requests->problem);
    requests->problem = error ? g_strdup(error->message) : NULL;
    return !error;
}
