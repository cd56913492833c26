#include "resolve/resolver.h"

#include <malloc.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "base/errand.h"
#include "base/fd.h"
#include "budget/shedding.h"
#include "confinement.h"
#include "kernel/loaded_programs.h"
#include "resolve/blocks.h"
#include "resolve/relief.h"
#include "resolve/steal.h"

#define EXPIRY_NS (500 * NS_PER_MS)
#define ERRAND_TIME_LIMIT_NS NS_PER_S
#define RECENT_NS (60 * NS_PER_S)

struct resolver {
    struct pipeline pipeline;
    GThread *thread;
    GAsyncQueue *queue;
    atomic_uint_fast64_t backlog_bytes, synced_ticket, stack_map_bytes, waiting_record_bytes;
    atomic_bool window_full, wishes_sync;
    struct flight *flight;
    int sync_fd;
    bool asked_to_end_window;
    uint64_t exited_threads;        /* in the open window */
    uint64_t highest_backlog_bytes; /* since memory was last given back */
    uint64_t expired_ns, counted_failures, counted_restarts, counted_errands, counted_refusals;
    struct steal_meter steal;

    GMutex lock; /* of the rest */
    struct resolver_status status;
    struct health this_minute;
    uint64_t minute_start_ns;
    char *kernel_problem;
};

static void begin_window(struct resolver *resolver, const struct window_settings *settings)
{
    struct pipeline *pipeline = &resolver->pipeline;
    window_begin(&pipeline->window, settings);
    flight_begin_window(resolver->flight, pipeline->window.start_ns);
    namer_begin_window(pipeline->namer, pipeline->window.writer);
    identities_begin_window(pipeline->identities, pipeline->window.writer);
    remarks_begin_window(pipeline->remarks, pipeline->window.writer);
    /* What these wait for will not come. */
    if (!settings->sched)
        watch_synced(pipeline->watch, true);
    if (!settings->offcpu) {
        blocks_free(pipeline->blocks);
        pipeline->blocks = blocks_new();
    }
    resolver->exited_threads = 0;
    resolver->asked_to_end_window = false;
    resolver->window_full = false;
}

static uint64_t growth(uint64_t now, uint64_t *counted)
{
    uint64_t more = now - *counted;
    *counted = now;
    return more;
}

static void flush(struct resolver *resolver, uint64_t until_ns)
{
    struct pipeline *pipeline = &resolver->pipeline;
    uint64_t *count = pipeline->window.unflushed.count;
    count[HEALTH_READER_RESTARTS] +=
        growth(elf_reader_restarts(pipeline->elf_reader), &resolver->counted_restarts);
    count[HEALTH_FILES_UNREADABLE] +=
        growth(code_files_failures(pipeline->files), &resolver->counted_failures);
    count[HEALTH_READS_TIMED_OUT] +=
        growth(errands_abandoned(pipeline->errands) + jit_readers_timeouts(pipeline->jit_readers),
               &resolver->counted_errands);
    count[HEALTH_DESCRIPTORS_REFUSED] += growth(descriptors_refused(), &resolver->counted_refusals);
    steal_meter_write(&resolver->steal, pipeline->window.writer, until_ns);
    struct health counted = window_flush(&pipeline->window, until_ns);
    if (pipeline->shed)
        malloc_trim(0);

    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&resolver->lock);
    struct resolver_status *status = &resolver->status;
    if (until_ns - resolver->minute_start_ns >= RECENT_NS) {
        status->recent = resolver->this_minute;
        resolver->this_minute = (struct health){0};
        resolver->minute_start_ns = until_ns;
    }
    health_add(&resolver->this_minute, &counted);
    health_add(&status->recent, &counted);
    health_add(&status->total, &counted);
    health_subtract(&status->total, &pipeline->window.withdrawn);
    pipeline->window.withdrawn = (struct health){0};
    status->written_until_ns = until_ns;
    status->waits_skipped = watch_waits_skipped(pipeline->watch);
    status->stack_map = stack_table_usage(pipeline->stacks);
}

/* Publishing takes memory for each thread. Ending early helps only with those that have gone. */
static bool is_costly_to_publish(struct resolver *resolver, const struct batch *batch)
{
    enum {
        BYTES_PER_THREAD = 512
    };
    if (batch->digest)
        array_each (struct rec_activity, activity, batch->digest->activities)
            resolver->exited_threads += activity->state == REC_EXITED;
    return resolver->exited_threads * BYTES_PER_THREAD > batch->spare_bytes;
}

static void tidy_up(struct resolver *resolver, const struct batch *batch)
{
    struct pipeline *pipeline = &resolver->pipeline;
    const struct budget *budget = &pipeline->programs->budget;
    pipeline->window.unflushed.count[HEALTH_STACK_MAP_RESIZES] +=
        stack_table_review(pipeline->stacks, batch->least_stack_map_entries,
                           relief_share(pipeline, budget->stack_table_bytes), batch->until_ns);
    resolver->stack_map_bytes = stack_table_usage(pipeline->stacks).kernel_bytes;
    uint64_t bytes =
        rec_writer_memory_bytes(pipeline->window.writer) + namer_bytes(pipeline->namer);
    uint64_t most_bytes = relief_share(pipeline, budget->window_bytes);
    /* Flushes that are held in memory have what the tables leave, and at least a quarter. */
    bool holds_much =
        window_make_room(&pipeline->window, most_bytes - MIN(bytes, most_bytes / 4 * 3));
    bool is_costly = is_costly_to_publish(resolver, batch);
    if ((bytes > most_bytes || holds_much || is_costly) && !resolver->asked_to_end_window)
        resolver->window_full = resolver->asked_to_end_window = true;

    if (batch->until_ns - resolver->expired_ns < EXPIRY_NS)
        return;
    resolver->expired_ns = batch->until_ns;
    processes_expire(pipeline->processes, batch->until_ns);
    relief_forget_processes(pipeline, batch->until_ns);
    code_files_expire(pipeline->files, batch->until_ns, !shed_has(batch->shed, SHED_CACHES));
    roots_expire(pipeline->roots, batch->until_ns);
}

static void take_batch(struct resolver *resolver, struct batch *batch)
{
    struct pipeline *pipeline = &resolver->pipeline;
    if (!pipeline->window.writer)
        begin_window(resolver, &batch->settings);
    health_add(&pipeline->window.unflushed, &batch->health);
    relief_set_steps(pipeline, batch->shed);
    relief_lend_spare(pipeline, batch->spare_bytes);
    pipeline_run(pipeline, batch);
    tidy_up(resolver, batch);
    if (batch->end >= BATCH_FLUSH)
        flush(resolver, batch->until_ns);
    if (batch->sync_ticket || batch->end >= BATCH_END_WINDOW)
        watch_synced(pipeline->watch, batch->end == BATCH_STOP);
    resolver->wishes_sync = watch_awaits_sync(pipeline->watch);
    if (batch->end >= BATCH_END_WINDOW) {
        window_end(&pipeline->window, batch->until_ns);
        resolver->window_full = false;
        malloc_trim(0);
    }
    if (batch->sync_ticket) {
        resolver->synced_ticket = batch->sync_ticket;
        eventfd_write(resolver->sync_fd, 1);
    }
}

/* A backlog is many small blocks, which the allocator would keep when it has gone. */
static void release_batch(struct resolver *resolver, struct batch *batch)
{
    size_t bytes = batch_bytes(batch), record_bytes = batch->bytes->len;
    batch_free(batch);
    resolver->highest_backlog_bytes = MAX(resolver->highest_backlog_bytes, resolver->backlog_bytes);
    uint64_t left_bytes = atomic_fetch_sub(&resolver->backlog_bytes, bytes) - bytes;
    resolver->waiting_record_bytes -= record_bytes;
    if (resolver->highest_backlog_bytes >
        left_bytes + resolver->pipeline.programs->budget.backlog_bytes / 8) {
        resolver->highest_backlog_bytes = 0;
        malloc_trim(0);
    }
}

static void *run(void *data)
{
    struct resolver *resolver = data;
    struct pipeline *pipeline = &resolver->pipeline;
    processes_scan(pipeline->processes);
    g_autoptr(GError) error = NULL;
    pipeline->kernel = kernel_symbols_new(kallsyms_path(), &error);
    if (pipeline->kernel)
        loaded_programs_describe(pipeline->kernel);
    pipeline->namer = namer_new(pipeline->files, pipeline->python_codes, pipeline->kernel);
    g_mutex_lock(&resolver->lock);
    resolver->kernel_problem = error ? g_strdup(error->message) : NULL;
    g_mutex_unlock(&resolver->lock);

    for (bool stop = false; !stop;) {
        struct batch *batch = g_async_queue_pop(resolver->queue);
        take_batch(resolver, batch);
        stop = batch->end == BATCH_STOP;
        release_batch(resolver, batch);
    }
    return NULL;
}

struct resolver *resolver_new(const struct programs *programs, struct ledger *ledger,
                              struct store *store, struct flight *flight,
                              uint32_t stack_map_entries, GError **error)
{
    struct stack_table *stacks = stack_table_new(programs, stack_map_entries, error);
    if (!stacks)
        return NULL;
    struct resolver *resolver = g_new0(struct resolver, 1);
    struct pipeline *pipeline = &resolver->pipeline;
    pipeline->programs = programs;
    pipeline->ledger = ledger;
    pipeline->window.store = store;
    pipeline->stacks = stacks;
    pipeline->elf_reader = elf_reader_new(programs->budget.elf_reader_bytes);
    pipeline->errands = errands_new(ERRAND_TIME_LIMIT_NS);
    pipeline->blocks = blocks_new();
    pipeline->watch = watch_new(flight, store, programs->budget.flight_bytes / 2);
    resolver->flight = flight;
    pipeline->files = code_files_new(pipeline->elf_reader, pipeline->errands);
    pipeline->roots = roots_new();
    pipeline->jit_readers = jit_readers_new(programs->budget.jit_bytes);
    pipeline->jvm_maps = jvm_maps_new();
    pipeline->processes = processes_new(pipeline->errands);
    pipeline->unwinder =
        unwinder_new(programs, pipeline->files, pipeline->roots, pipeline->processes);
    pipeline->identities = identities_new(programs->cgroups_seen_fd);
    pipeline->python_codes =
        python_codes_new(programs->python_sent, programs->budget.python_code_bytes);
    pipeline->remarks = remarks_new();
    resolver->status.stack_map = stack_table_usage(stacks);
    resolver->queue = g_async_queue_new();
    resolver->sync_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    g_mutex_init(&resolver->lock);
    return resolver;
}

void resolver_start(struct resolver *resolver, uint64_t start_ns)
{
    resolver->pipeline.window.start_ns = start_ns;
    resolver->minute_start_ns = resolver->status.written_until_ns = start_ns;
    resolver->thread = g_thread_new("profd-resolve", run, resolver);
}

void resolver_finish(struct resolver *resolver)
{
    if (resolver && resolver->thread)
        g_thread_join(g_steal_pointer(&resolver->thread));
}

void resolver_free(struct resolver *resolver)
{
    if (!resolver)
        return;
    struct pipeline *pipeline = &resolver->pipeline;
    steal_meter_clear(&resolver->steal);
    watch_free(pipeline->watch);
    blocks_free(pipeline->blocks);
    remarks_free(pipeline->remarks);
    identities_free(pipeline->identities);
    namer_free(pipeline->namer);
    python_codes_free(pipeline->python_codes);
    unwinder_free(pipeline->unwinder);
    stack_table_free(pipeline->stacks);
    processes_free(pipeline->processes);
    jvm_maps_free(pipeline->jvm_maps);
    jit_readers_free(pipeline->jit_readers);
    roots_free(pipeline->roots);
    code_files_free(pipeline->files);
    elf_reader_free(pipeline->elf_reader);
    errands_free(pipeline->errands);
    if (pipeline->kernel)
        kernel_symbols_free(pipeline->kernel);
    g_async_queue_unref(resolver->queue);
    close_fd(&resolver->sync_fd);
    g_mutex_clear(&resolver->lock);
    g_free(resolver->kernel_problem);
    g_free(resolver);
}

void resolver_submit(struct resolver *resolver, struct batch *batch)
{
    resolver->backlog_bytes += batch_bytes(batch);
    resolver->waiting_record_bytes += batch->bytes->len;
    g_async_queue_push(resolver->queue, batch);
}

void resolver_expect(struct resolver *resolver, const struct sample_record *sample)
{
    if (sample->stack == SAMPLE_PART_STACK)
        roots_hold(resolver->pipeline.roots, sample);
}

uint64_t resolver_backlog_bytes(const struct resolver *resolver)
{
    return resolver->backlog_bytes;
}

bool resolver_take_window_full(struct resolver *resolver)
{
    return atomic_exchange(&resolver->window_full, false);
}

bool resolver_take_sync_wish(struct resolver *resolver)
{
    return atomic_exchange(&resolver->wishes_sync, false);
}

struct jvm_maps *resolver_jvm_maps(const struct resolver *resolver)
{
    return resolver->pipeline.jvm_maps;
}

int resolver_sync_fd(const struct resolver *resolver)
{
    return resolver->sync_fd;
}

uint64_t resolver_take_synced_ticket(struct resolver *resolver)
{
    eventfd_t count;
    eventfd_read(resolver->sync_fd, &count);
    return resolver->synced_ticket;
}

struct resolver_holdings resolver_holdings(struct resolver *resolver)
{
    return (struct resolver_holdings){resolver->pipeline.elf_reader, resolver->stack_map_bytes,
                                      resolver->waiting_record_bytes};
}

struct resolver_status resolver_status(struct resolver *resolver)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&resolver->lock);
    struct resolver_status status = resolver->status;
    status.notes = remarks_latest(resolver->pipeline.remarks);
    if (resolver->kernel_problem)
        g_ptr_array_insert(status.notes, 0, g_strdup(resolver->kernel_problem));
    return status;
}
