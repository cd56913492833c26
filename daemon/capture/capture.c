#include "capture/capture.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "capture/hotplug.h"
#include "capture/sideband.h"
#include "sched/merge.h"

#define SPAN_NS NS_PER_S
#define FLUSH_NS (3 * NS_PER_S)
#define SYNC_PAUSE_NS (5 * NS_PER_MS)
#define CENSUS_PAUSE_NS (5 * NS_PER_S)
#define CLOCK_STEP_NS (10 * NS_PER_MS)

struct capture {
    struct programs *programs;
    struct resolver *resolver;
    struct governor *governor;
    uint32_t shed;
    const struct config *config;
    struct cpu_events *events;
    struct hotplug *hotplug;
    struct ring_buffer *sample_ring;
    struct sched_merge *merge; /* NULL with the scheduler not traced */
    struct timeline *timeline; /* also while that is shed */
    sd_event_source *timer, *sample_doorbell, *sideband_doorbell;

    struct batch *batch;
    bool has_samples, drops_copies;
    bool window_has_everyone; /* from its first flush, so that a crash loses no sleeper */
    bool window_lists_other_cpus;
    struct health kernel_counts; /* as far as they were passed on */
    struct window_settings settings;
    uint64_t span_end_ns, window_end_ns, flushed_ns, synced_ns, census_ns;
    uint64_t drained_ns, last_sample_ns; /* the latest sample is one up to that time */
    uint64_t last_ticket, sent_ticket;
};

static uint64_t now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

/* The first time after time_ns at which the wall clock shows a multiple of period_ns. */
static uint64_t next_aligned(const struct capture *capture, uint64_t time_ns, uint64_t period_ns)
{
    return time_ns + period_ns - (time_ns + capture->settings.realtime_offset_ns) % period_ns;
}

/* The reading is taken again if this thread was held up in the middle of it. */
static int64_t offset_from_monotonic(clockid_t clock)
{
    for (;;) {
        int64_t before = clock_ns(CLOCK_MONOTONIC);
        int64_t offset = clock_ns(clock) - before;
        if (clock_ns(CLOCK_MONOTONIC) - before < NS_PER_MS)
            return offset;
    }
}

static struct window_settings present_settings(const struct capture *capture)
{
    return (struct window_settings){
        .realtime_offset_ns = offset_from_monotonic(CLOCK_REALTIME),
        .boottime_offset_ns = offset_from_monotonic(CLOCK_BOOTTIME),
        .hz = capture->config->hz,
        .sched = capture->config->sched && !shed_has(capture->shed, SHED_SCHEDULER),
        .offcpu = capture->programs->takes_blocked_stacks &&
                  !shed_has(capture->shed, SHED_BLOCKED_STACKS),
    };
}

static void plan_window(struct capture *capture, uint64_t start_ns)
{
    capture->span_end_ns = next_aligned(capture, start_ns, SPAN_NS);
    uint64_t end_ns = next_aligned(capture, start_ns, capture->config->window_ns);
    capture->window_end_ns =
        capture->window_lists_other_cpus ? MIN(capture->window_end_ns, end_ns) : end_ns;
}

static int on_ring_record(void *context, void *data, size_t size)
{
    struct capture *capture = context;
    uint32_t kind = ((const struct record_header *)data)->kind;
    bool is_copy =
        kind == RECORD_REGISTERS || kind == RECORD_STACK_PAGE || kind == RECORD_PYTHON_STACK;
    if (kind == RECORD_SAMPLE) {
        const struct sample_record *sample = data;
        capture->has_samples |= sample->purpose == SAMPLE_CPU || sample->purpose == SAMPLE_EXTRA;
        if (sample->header.time_ns <= capture->drained_ns)
            capture->last_sample_ns = sample->header.time_ns;
        resolver_expect(capture->resolver, sample);
    }
    if (kind != RECORD_DOORBELL && !(is_copy && capture->drops_copies))
        batch_add(capture->batch, data, size, NULL);
    return 0;
}

/*
 * The kernel's counts carry no time. After a hold-up they are spread evenly over the windows in it;
 * what a ring lost, over those from when it was full.
 */
static double share_until(const struct capture *capture, size_t counter, uint64_t until_ns)
{
    if (capture->drained_ns - until_ns < SPAN_NS)
        return 1;
    uint64_t from_ns = capture->flushed_ns;
    if (counter == HEALTH_SAMPLES_LOST_RING)
        from_ns = MAX(from_ns, capture->last_sample_ns);
    if (until_ns <= from_ns || (counter == HEALTH_SCHED_LOST_RING && capture->timeline &&
                                !timeline_needs_census(capture->timeline)))
        return 0;
    return (double)(until_ns - from_ns) / (double)(capture->drained_ns - from_ns);
}

static void pass_on_kernel_counts(struct capture *capture, uint64_t until_ns)
{
    struct health now = {0};
    for (uint32_t cpu = 0; cpu < capture->programs->possible_cpus; cpu++) {
        const volatile struct sampler_counts *counts = &capture->programs->sampler_counts[cpu];
        now.count[HEALTH_SAMPLES_IDLE] += counts->idle;
        now.count[HEALTH_SAMPLES_OUTSIDE] += counts->outside;
        now.count[HEALTH_SAMPLES_LOST_RING] += counts->ring_full;
        now.count[HEALTH_SAMPLES_LOST_SKIPPED] += counts->skipped;
        now.count[HEALTH_SAMPLES_LOST_SHED] += counts->shed;
        now.count[HEALTH_STACK_MAP_SPILLS] += counts->spills;
        now.count[HEALTH_EXTRA_SAMPLES_LOST] += counts->extra_lost;
        now.count[HEALTH_BLOCKS_LOST] += counts->blocked_lost;
    }
    if (capture->merge) {
        now.count[HEALTH_SCHED_LOST_RING] = sched_merge_lost(capture->merge);
        now.count[HEALTH_SCHED_LOST_SKIPPED] = programs_skipped_events(capture->programs);
    }
    for (size_t i = 0; i < HEALTH_COUNTER_COUNT; i++) {
        uint64_t *passed = &capture->kernel_counts.count[i];
        uint64_t more =
            (uint64_t)((double)(now.count[i] - *passed) * share_until(capture, i, until_ns));
        capture->batch->health.count[i] += more;
        *passed += more;
    }
}

static void send_batch(struct capture *capture, uint64_t until_ns, enum batch_end end)
{
    struct batch *batch = capture->batch;
    if (end >= BATCH_FLUSH) {
        pass_on_kernel_counts(capture, until_ns);
        capture->flushed_ns = until_ns;
        capture->window_has_everyone = end == BATCH_FLUSH;
        capture->window_lists_other_cpus &= end == BATCH_FLUSH;
    }
    capture->batch = batch_split(batch, until_ns);
    batch->end = end;
    batch->settings = capture->settings;
    batch->trigger_wait_ns = capture->config->trigger_wait_ns;
    batch->least_stack_map_entries = capture->config->stack_map_entries;
    batch->shed = capture->shed;
    batch->spare_bytes = governor_spare_bytes(capture->governor);
    if (capture->timeline)
        batch->digest = timeline_take_digest(capture->timeline, until_ns);
    resolver_submit(capture->resolver, batch);
}

static void follow_scheduler(struct capture *capture, uint64_t until_ns)
{
    uint64_t *count = capture->batch->health.count;
    if (capture->timeline)
        count[HEALTH_SCHED_EVENTS] +=
            sched_merge_until(capture->merge, until_ns, capture->timeline);
    else if (capture->merge)
        count[HEALTH_SCHED_LOST_SHED] += sched_merge_discard(capture->merge, until_ns);
}

static void end_span(struct capture *capture, uint64_t time_ns, bool for_everyone)
{
    if (capture->timeline)
        timeline_end_span(capture->timeline, time_ns, for_everyone);
}

/* Every source is drained after until_ns has passed, so nothing up to it is still to come. */
static void advance(struct capture *capture, uint64_t until_ns)
{
    uint64_t backlog_bytes = resolver_backlog_bytes(capture->resolver);
    uint64_t room_bytes = governor_spare_bytes(capture->governor);
    capture->drops_copies = backlog_bytes > room_bytes;
    programs_set_behind(capture->programs, backlog_bytes > room_bytes / 2);
    capture->drained_ns = until_ns;
    ring_buffer__consume(capture->sample_ring);
    sideband_drain(capture->events, capture->batch);

    for (uint64_t end_ns;
         (end_ns = MIN(capture->span_end_ns, capture->window_end_ns)) < until_ns;) {
        bool ends_window = end_ns == capture->window_end_ns;
        bool flushes = end_ns - capture->flushed_ns >= FLUSH_NS;
        follow_scheduler(capture, end_ns);
        end_span(capture, end_ns, ends_window || (flushes && !capture->window_has_everyone));
        capture->span_end_ns = next_aligned(capture, end_ns, SPAN_NS);
        if (ends_window) {
            send_batch(capture, end_ns, BATCH_END_WINDOW);
            plan_window(capture, end_ns);
        } else if (flushes) {
            send_batch(capture, end_ns, BATCH_FLUSH);
        }
    }
    follow_scheduler(capture, until_ns);
}

static uint64_t take_census(struct capture *capture)
{
    uint64_t start_ns = now_ns();
    g_autoptr(GArray) census = programs_take_census(capture->programs);
    uint64_t end_ns = capture->census_ns = now_ns();
    advance(capture, start_ns);
    if (census)
        timeline_begin_census(capture->timeline, start_ns);
    advance(capture, end_ns);
    if (census)
        timeline_end_census(capture->timeline, end_ns, (void *)census->data, census->len);
    return end_ns;
}

/* A window lists its CPUs, so it ends; but not at once, as they often change many in a row. */
static void follow_hotplug(struct capture *capture)
{
    if (!hotplug_follow(capture->hotplug, capture->batch))
        return;
    capture->window_lists_other_cpus = true;
    capture->window_end_ns =
        MIN(capture->window_end_ns, next_aligned(capture, now_ns() + SPAN_NS, SPAN_NS));
}

/* Returns the time that it reached. */
static uint64_t catch_up(struct capture *capture)
{
    follow_hotplug(capture);
    uint64_t until_ns = now_ns();
    advance(capture, until_ns);
    if (!capture->timeline)
        return until_ns;
    bool is_asked = capture->sent_ticket != capture->last_ticket;
    bool refreshes =
        (programs_census_is_due(capture->programs) || timeline_has_doubts(capture->timeline)) &&
        (is_asked || until_ns - capture->census_ns >= CENSUS_PAUSE_NS);
    return refreshes || timeline_needs_census(capture->timeline) ? take_census(capture) : until_ns;
}

static void end_window_early(struct capture *capture, uint64_t time_ns, enum batch_end end)
{
    end_span(capture, time_ns, true);
    send_batch(capture, time_ns, end);
    capture->settings = present_settings(capture);
    plan_window(capture, time_ns);
}

/* A window says what is traced in it, so a change to that starts another. */
static void keep_budgets(struct capture *capture)
{
    uint32_t shed = governor_review(capture->governor, &capture->batch->health);
    if (shed == capture->shed)
        return;
    capture->shed = shed;
    programs_shed(capture->programs, shed_has(shed, SHED_BLOCKED_STACKS),
                  shed_ticks_per_sample(shed));
    struct window_settings settings = present_settings(capture);
    if (settings.sched == capture->settings.sched && settings.offcpu == capture->settings.offcpu)
        return;
    uint64_t time_ns = catch_up(capture);
    end_window_early(capture, time_ns, BATCH_END_WINDOW);
    if (!settings.sched)
        g_clear_pointer(&capture->timeline, timeline_free);
    else if (!capture->timeline)
        capture->timeline = timeline_new(capture->programs->possible_cpus, time_ns);
}

static void schedule_tick(struct capture *capture, uint64_t time_ns)
{
    sd_event_source_set_time(capture->timer, time_ns / NS_PER_US + 1);
    sd_event_source_set_enabled(capture->timer, SD_EVENT_ONESHOT);
}

static void tick(struct capture *capture)
{
    /* With the resolver this far behind, the rings fill instead, and the kernel counts the loss. */
    bool held_up =
        resolver_backlog_bytes(capture->resolver) > capture->programs->budget.backlog_bytes;
    sd_event_source_set_enabled(capture->sample_doorbell, held_up ? SD_EVENT_OFF : SD_EVENT_ON);
    sd_event_source_set_enabled(capture->sideband_doorbell, held_up ? SD_EVENT_OFF : SD_EVENT_ON);
    if (held_up) {
        schedule_tick(capture, now_ns() + SYNC_PAUSE_NS);
        return;
    }

    keep_budgets(capture);
    capture->has_samples = false;
    uint64_t time_ns = catch_up(capture);
    int64_t step_ns = offset_from_monotonic(CLOCK_REALTIME) - capture->settings.realtime_offset_ns;
    capture->last_ticket += resolver_take_sync_wish(capture->resolver);
    bool syncs = capture->sent_ticket != capture->last_ticket;
    if (syncs) {
        capture->batch->sync_ticket = capture->sent_ticket = capture->last_ticket;
        capture->synced_ns = time_ns;
    }
    if (llabs(step_ns) > CLOCK_STEP_NS || resolver_take_window_full(capture->resolver)) {
        end_window_early(capture, time_ns, BATCH_END_WINDOW);
    } else if (syncs) {
        end_span(capture, time_ns, true);
        send_batch(capture, time_ns, BATCH_FLUSH);
    } else if (capture->batch->entries->len || capture->batch->health.count[HEALTH_SCHED_EVENTS]) {
        send_batch(capture, time_ns, BATCH_GOES_ON);
    }
    /* Without CPU samples, nothing is needed before the span that ends in the next flush. */
    uint64_t flush_ns = next_aligned(capture, capture->flushed_ns + FLUSH_NS - 1, SPAN_NS);
    uint64_t next_ns =
        MIN(capture->has_samples ? capture->span_end_ns : flush_ns, capture->window_end_ns);
    schedule_tick(capture, MIN(next_ns, governor_due_ns(capture->governor)));
}

static int on_timer(sd_event_source *source, uint64_t time_us, void *capture)
{
    (void)source;
    (void)time_us;
    tick(capture);
    return 0;
}

static int on_doorbell(sd_event_source *source, int fd, uint32_t events, void *capture)
{
    (void)source;
    (void)fd;
    (void)events;
    tick(capture);
    return 0;
}

static void capture_free(struct capture *capture)
{
    sd_event_source_disable_unref(capture->timer);
    sd_event_source_disable_unref(capture->sample_doorbell);
    sd_event_source_disable_unref(capture->sideband_doorbell);
    hotplug_free(capture->hotplug);
    cpu_events_close(capture->events);
    ring_buffer__free(capture->sample_ring);
    sched_merge_free(capture->merge);
    timeline_free(capture->timeline);
    batch_free(capture->batch);
    g_free(capture);
}

static bool join_loop(struct capture *capture, sd_event *loop, GError **error)
{
    int ring_fd = capture->programs->sample_ring_fd;
    capture->sample_ring = ring_buffer__new(ring_fd, on_ring_record, capture, NULL);
    int result = capture->sample_ring ? 0 : -errno;
    if (result >= 0)
        result = sd_event_add_time(loop, &capture->timer, CLOCK_MONOTONIC, 0, 1, on_timer, capture);
    if (result >= 0)
        result = sd_event_add_io(loop, &capture->sample_doorbell, ring_fd, EPOLLIN, on_doorbell,
                                 capture);
    if (result >= 0)
        result = sd_event_add_io(loop, &capture->sideband_doorbell, cpu_events_fd(capture->events),
                                 EPOLLIN, on_doorbell, capture);
    return result >= 0 ||
           fail(error, -result, "cannot watch the kernel's rings: %s", g_strerror(-result));
}

struct capture *capture_start(sd_event *loop, struct programs *programs, struct resolver *resolver,
                              struct extra_clock *extra_clock, struct governor *governor,
                              const struct config *config, GError **error)
{
    struct capture *capture = g_new(struct capture, 1);
    *capture = (struct capture){
        .programs = programs,
        .resolver = resolver,
        .governor = governor,
        .config = config,
        .batch = batch_new(),
        .flushed_ns = now_ns(),
    };
    uint64_t start_ns = capture->flushed_ns;
    capture->settings = present_settings(capture);
    plan_window(capture, start_ns);
    if (config->sched) {
        capture->timeline = timeline_new(programs->possible_cpus, start_ns);
        capture->merge =
            sched_merge_new(programs->sched_rings, programs->sched_words,
                            programs->budget.sched_ring_words, programs->possible_cpus);
    }
    if (!(capture->events = cpu_events_open(programs, config->hz, error)) ||
        !join_loop(capture, loop, error)) {
        capture_free(capture);
        return NULL;
    }
    capture->hotplug = hotplug_new(programs, capture->events, extra_clock);
    resolver_start(resolver, start_ns);
    tick(capture);
    return capture;
}

void capture_stop(struct capture *capture)
{
    if (!capture)
        return;
    end_window_early(capture, catch_up(capture), BATCH_STOP);
    capture_free(capture);
}

void capture_reconfigure(struct capture *capture)
{
    bool new_rate = capture->config->hz != capture->settings.hz;
    if (new_rate)
        cpu_events_set_rate(capture->events, capture->config->hz);
    uint64_t time_ns = catch_up(capture);
    if (new_rate)
        end_window_early(capture, time_ns, BATCH_END_WINDOW);
    plan_window(capture, time_ns);
    schedule_tick(capture, time_ns);
}

uint64_t capture_request_sync(struct capture *capture)
{
    schedule_tick(capture, capture->synced_ns + SYNC_PAUSE_NS);
    return ++capture->last_ticket;
}

uint32_t capture_cpus(const struct capture *capture)
{
    return cpu_events_count(capture->events);
}

const char *capture_problem(const struct capture *capture)
{
    return hotplug_problem(capture->hotplug);
}
