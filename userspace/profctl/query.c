#include "profctl/query.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/units.h"
#include "base/wall_time.h"
#include "control/client.h"
#include "profctl/coverage.h"
#include "profctl/event_spool.h"
#include "profctl/source.h"

#define PROGRESS_STEP_NS (100 * NS_PER_MS)

/* It fills either the consumer or the scheduling report. */
typedef struct run {
    struct query *query;
    const struct query_consumer *consumer;
    struct sched_report *sched;
    struct source *source;
    struct selector *selector;
    struct coverage coverage;
    struct event_spool *spool; /* if the daemon's events are wanted */
    GPtrArray *batches;        /* from the spool */
} run_t;

static void run_clear(struct run *run)
{
    source_free(run->source);
    g_clear_pointer(&run->batches, g_ptr_array_unref);
    event_spool_free(run->spool);
    selector_free(run->selector);
    coverage_clear(&run->coverage);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(run_t, run_clear)

static const char *id_name(const struct pin *pin)
{
    return pin->kind == TASK_PROCESS ? "pid" : "tid";
}

static bool refuse_pin(const struct query *query, const struct pin *pin, GError **error)
{
    const char *cause = "it is not running, and was not recorded in this range; look further back "
                        "with --since";
    if (query->duration_ns)
        cause = "it is not running; for one that has exited, use --since in place of --duration";
    else if (query->from)
        cause = "it is not in these recordings in this range; 'profctl sched' lists those that are";
    return fail(error, ESRCH, "no such %s %u: %s", id_name(pin), pin->id, cause);
}

/* Fails on an id that is neither running nor found by the survey so far. */
static bool check_pins(const struct run *run, GError **error)
{
    const GArray *pins = selector_pins(run->selector);
    for (unsigned i = 0; i < pins->len; i++) {
        const struct pin *pin = &g_array_index(pins, struct pin, i);
        bool running = false;
        if (!source_is_running(run->source, pin->kind, pin->id, &running, error))
            return false;
        if (!running && !pin->found)
            return refuse_pin(run->query, pin, error);
    }
    return true;
}

static void say_ambiguous_pins(const struct run *run)
{
    const GArray *pins = selector_pins(run->selector);
    for (unsigned i = 0; i < pins->len; i++) {
        const struct pin *pin = &g_array_index(pins, struct pin, i);
        g_autofree char *start = pin->ambiguous ? format_time_local(pin->started_ns) : NULL;
        if (start)
            say("%s %u was reused; this is its last owner. For the one before, use --until '%s'",
                id_name(pin), pin->id, start);
    }
}

/* Returns the time that passed, which is less than duration_ns after Ctrl-C. */
static int64_t wait_for(int64_t duration_ns, struct event_spool *spool)
{
    sigset_t interrupt, before;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigprocmask(SIG_BLOCK, &interrupt, &before);
    bool on_terminal = isatty(STDERR_FILENO), interrupted = false;
    g_autofree char *length = format_duration(duration_ns);

    int64_t start_ns = clock_ns(CLOCK_BOOTTIME), passed_ns = 0;
    while (!interrupted && passed_ns < duration_ns) {
        if (on_terminal)
            fprintf(stderr, "\rprofctl: %.0f s of %s; Ctrl-C ends it early\033[K",
                    (double)passed_ns / NS_PER_S, length);
        struct timespec step = {.tv_nsec = MIN(duration_ns - passed_ns, PROGRESS_STEP_NS)};
        interrupted = sigtimedwait(&interrupt, NULL, &step) == SIGINT;
        if (spool) /* what it misses shows as time without events */
            event_spool_pull(spool, NULL);
        passed_ns = clock_ns(CLOCK_BOOTTIME) - start_ns;
    }
    if (on_terminal)
        fputs("\r\033[K", stderr);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return MIN(passed_ns, duration_ns);
}

static bool await_range(struct run *run, GError **error)
{
    struct query *query = run->query;
    /* What would fail afterwards should fail before. */
    if (!source_sync(run->source, error) || !check_pins(run, error))
        return false;
    auto_fd int hold = query->hz ? control_hold_rate(query->options.socket, query->hz, error) : -1;
    if (query->hz && hold < 0)
        return false;
    query->range.since_ns = clock_ns(CLOCK_REALTIME);
    query->range.until_ns =
        query->range.since_ns + wait_for((int64_t)query->duration_ns, run->spool);
    if (query->hz && control_is_held(hold))
        run->coverage.extra_hz = query->hz;
    else if (query->hz)
        say("profd stopped meanwhile, so the samples are those of its usual rate");
    return true;
}

static void survey(void *selector, struct view *view)
{
    selector_survey(selector, view);
}

static void load_threads(const void *selector G_GNUC_UNUSED, struct recording *recording)
{
    recording_load(recording, REC_LOAD_THREADS);
}

static bool settle_selection(struct run *run, GError **error)
{
    const struct source_reading reading = {run->query->range, survey, load_threads,
                                           .context = run->selector};
    return !selector_needs_survey(run->selector) ||
           (source_each(run->source, &reading, error) && selector_check(run->selector, error) &&
            (run->query->duration_ns || check_pins(run, error)));
}

static void load_ahead(const void *context, struct recording *recording)
{
    const struct run *run = context;
    if (run->consumer)
        selector_load_stacks(run->selector, recording, run->consumer->summed && !run->query->debug);
}

static void consume(void *context, struct view *view)
{
    struct run *run = context;
    selector_narrow(run->selector, view);
    if (run->query->debug)
        debug_dir_name(run->query->debug, view->recording);
    if (run->consumer) {
        run->consumer->add(run->consumer->context, view);
        if (!run->query->quiet)
            coverage_say_remarks(&run->coverage, view);
    } else {
        sched_report_add(run->sched, view);
    }
    coverage_add(&run->coverage, view);
}

static bool read_views(struct run *run, GError **error)
{
    if (run->spool && !(run->batches = event_spool_batches(run->spool, error)))
        return false;
    const struct source_reading reading = {
        .range = run->query->range,
        .visit = consume,
        .prepare = load_ahead,
        .context = run,
        .events = run->coverage.wants_events,
        .batches = run->batches,
        .extra_hz = run->coverage.extra_hz,
    };
    return source_each(run->source, &reading, error);
}

static bool open_source(struct run *run, GError **error)
{
    const struct query *query = run->query;
    run->coverage.wants_events = run->consumer && run->consumer->events;
    if (query->from)
        return (run->source = source_new_files(query->from, error));
    run->source = source_new_daemon(query->options.socket);
    uint64_t since_ns = query->duration_ns ? clock_ns(CLOCK_MONOTONIC) : 0;
    return !run->coverage.wants_events ||
           (run->spool = event_spool_new(query->options.socket, since_ns, error));
}

static bool execute(struct run *run, GError **error)
{
    struct query *query = run->query;
    if (query->debug_paths && !query->debug &&
        !(query->debug = debug_dir_new(query->debug_paths, error)))
        return false;
    run->selector = selector_new(&query->selection);
    if (!open_source(run, error) || (query->duration_ns && !await_range(run, error)) ||
        !source_sync(run->source, error) || (run->spool && !event_spool_pull(run->spool, error)) ||
        !settle_selection(run, error) || !read_views(run, error))
        return false;

    query->covered = run->coverage.hull;
    query->covered_ns = run->coverage.covered_ns;
    if (query->quiet)
        return true;
    debug_dir_say(query->debug);
    if (run->coverage.views)
        coverage_say(&run->coverage, run->consumer && !run->consumer->scheduling);
    else
        source_say_empty(run->source);
    if (run->coverage.wants_events && !run->coverage.events_ns)
        source_say_traced(run->source, run->batches);
    say_ambiguous_pins(run);
    return true;
}

static void say_nothing_found(const struct run *run, const char *what, const char *hint)
{
    const GArray *pins = selector_pins(run->selector);
    if (pins->len == 1) {
        const struct pin *pin = &g_array_index(pins, struct pin, 0);
        say("%s %u has no %s in this range%s", id_name(pin), pin->id, what, hint);
    } else if (run->coverage.views) {
        say("no %s in this range match the selection", what);
    }
}

bool query_views(struct query *query, const struct query_consumer *consumer, GError **error)
{
    g_auto(run_t)
        run = {.query = query, .consumer = consumer, .coverage.caveats = consumer->caveats};
    if (!execute(&run, error))
        return false;
    if (!query->quiet && consumer->is_empty(consumer->context))
        say_nothing_found(&run, consumer->scheduling ? "scheduling records" : "samples",
                          consumer->scheduling ? ""
                                               : "; 'profctl sched' shows whether it ran at all");
    return true;
}

static void add_samples(void *profile, const struct view *view)
{
    profile_add_samples(profile, view);
}

static bool has_no_samples(const void *profile)
{
    return !profile_total_ns(profile);
}

bool query_profile(struct query *query, struct profile *profile, GError **error)
{
    const struct query_consumer consumer = {add_samples, has_no_samples, .context = profile,
                                            .summed = profile_can_use_summaries(profile)};
    return query_views(query, &consumer, error);
}

bool query_sched(struct query *query, struct sched_report *report, GError **error)
{
    g_auto(run_t) run = {.query = query, .sched = report};
    if (!execute(&run, error))
        return false;
    sched_report_finish(report);
    if (!report->threads->len)
        say_nothing_found(&run, "scheduling records", "");
    return true;
}
