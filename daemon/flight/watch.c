#include "flight/watch.h"

#include <unistd.h>

#include "base/amounts.h"
#include "base/array.h"
#include "base/clock.h"
#include "flight/pace.h"

#define BEFORE_NS (3 * NS_PER_S)
#define AFTER_NS (2 * NS_PER_S)

struct watch {
    struct flight *flight;
    struct store *store;
    uint64_t limit_bytes;
    uint32_t pid;
    struct pace pace;
    uint64_t skipped;

    struct incident *incident;
    uint64_t bytes;
    bool complete;
    uint64_t triggered_ns; /* the last time */
};

struct search {
    const struct watch *watch;
    const struct batch *batch;
    struct trigger worst;
    uint64_t count;
};

struct watch *watch_new(struct flight *flight, struct store *store, uint64_t limit_bytes)
{
    struct watch *watch = g_new(struct watch, 1);
    *watch = (struct watch){flight, store, limit_bytes, .pid = getpid()};
    return watch;
}

void watch_free(struct watch *watch)
{
    if (watch)
        incident_free(watch->incident);
    g_free(watch);
}

void watch_set_memory(struct watch *watch, uint64_t flight_bytes)
{
    flight_set_limit(watch->flight, flight_bytes);
    watch->limit_bytes = flight_bytes / 2;
}

static void consider(struct search *search, uint32_t thread, uint64_t start_ns, uint64_t end_ns,
                     bool ongoing)
{
    const struct watch *watch = search->watch;
    /* A wait that an incident has seen already must not start one after the other. */
    if (end_ns - start_ns < search->batch->trigger_wait_ns || start_ns < watch->triggered_ns)
        return;
    /* Much of profd's own work is meant to wait, and saving an incident is more of it. */
    const struct task_info *task =
        &g_array_index(search->batch->digest->tasks, struct task_info, thread - 1);
    if (task->pid == watch->pid || (task->parent_pid == watch->pid &&
                                    strncmp(task->process_name, "profd", strlen("profd")) == 0))
        return;
    search->count++;
    if (end_ns - start_ns <= search->worst.wait_ns)
        return;
    search->worst =
        (struct trigger){task->pid, task->tid, start_ns, end_ns - start_ns, .ongoing = ongoing};
    memcpy(search->worst.process_name, task->process_name, TASK_NAME_BYTES);
    memcpy(search->worst.name, task->name, TASK_NAME_BYTES);
}

static struct search find_long_waits(const struct watch *watch, const struct batch *batch)
{
    struct search search = {.watch = watch, .batch = batch};
    array_each (struct rec_wait, wait, batch->digest->waits)
        consider(&search, wait->thread, wait->start_ns, wait->end_ns, false);
    if (search.count)
        return search;
    array_each (struct rec_activity, activity, batch->digest->activities)
        if (activity->state == REC_WAITING && activity->state_since_ns)
            consider(&search, activity->thread, activity->state_since_ns, activity->end_ns, true);
    search.count = 0; /* each is counted when it ends */
    return search;
}

/* The past takes up to three quarters of the limit, but always has the latest batch. */
static void begin_incident(struct watch *watch, const struct batch *batch,
                           const struct trigger *trigger)
{
    GPtrArray *batches =
        flight_batches(watch->flight, excess_of(trigger->start_ns, BEFORE_NS), NULL);
    unsigned first = batches->len - 1;
    watch->bytes = g_bytes_get_size(batches->pdata[first]);
    while (first &&
           watch->bytes + g_bytes_get_size(batches->pdata[first - 1]) <= watch->limit_bytes / 4 * 3)
        watch->bytes += g_bytes_get_size(batches->pdata[--first]);
    g_ptr_array_remove_range(batches, 0, first);

    watch->incident = g_new(struct incident, 1);
    *watch->incident = (struct incident){*trigger, batch->trigger_wait_ns,
                                         batch->settings.realtime_offset_ns, batches};
    watch->triggered_ns = trigger->start_ns + trigger->wait_ns;
    watch->complete = false;
}

static void extend_incident(struct watch *watch, GBytes *events)
{
    g_ptr_array_add(watch->incident->batches, g_bytes_ref(events));
    watch->bytes += g_bytes_get_size(events);
    watch->complete = watch->bytes >= watch->limit_bytes ||
                      event_batch_of(events)->end_ns >= watch->triggered_ns + AFTER_NS;
}

void watch_digest(struct watch *watch, const struct batch *batch, const uint32_t *threads,
                  uint64_t window_ns)
{
    const struct sched_digest *digest = batch->digest;
    g_autoptr(GBytes) events =
        event_batch_new(window_ns, (struct rec_traced){digest->start_ns, digest->end_ns},
                        &digest->events, threads, digest->tasks->len);
    flight_add(watch->flight, events);
    if (watch->incident && !watch->complete) {
        extend_incident(watch, events);
        return;
    }
    if (!batch->trigger_wait_ns)
        return;
    struct search search = find_long_waits(watch, batch);
    if (search.worst.wait_ns && !watch->incident &&
        pace_admits(&watch->pace, digest->end_ns, search.worst.wait_ns))
        begin_incident(watch, batch, &search.worst);
    else
        watch->skipped += search.count;
}

bool watch_awaits_sync(const struct watch *watch)
{
    return watch->incident && watch->complete;
}

void watch_synced(struct watch *watch, bool stopping)
{
    if (watch->incident && (watch->complete || stopping))
        store_save_incident(watch->store, g_steal_pointer(&watch->incident));
}

uint64_t watch_waits_skipped(const struct watch *watch)
{
    return watch->skipped;
}
