#include "sched/timeline.h"

#include <string.h>

#include "sched/states.h"

enum {
    CACHE_LINE_BYTES = 64,
    CACHED_THREADS = 512
};

static const enum rec_state state_after[] = {
    [LEAVE_RUNNABLE] = REC_WAITING,
    [LEAVE_SLEEPING] = REC_SLEEPING,
    [LEAVE_UNINTERRUPTIBLE] = REC_UNINTERRUPTIBLE,
    [LEAVE_DEAD] = REC_UNKNOWN,
};

static inline struct thread *find(struct timeline *timeline, uint32_t tid)
{
    if (tid == THREAD_IDLE)
        return &timeline->idle;
    if (tid >= THREAD_LIMIT)
        return &timeline->outside;
    struct thread *thread = thread_table_find(&timeline->threads, tid);
    return thread ? thread : &timeline->unknown;
}

/* visit may retire the thread that it is given. */
static void each_thread(struct timeline *timeline, void visit(struct timeline *, struct thread *))
{
    uint32_t tid = 0;
    for (struct thread *thread; (thread = thread_table_next(&timeline->threads, &tid));)
        visit(timeline, thread);
}

static inline __attribute__((always_inline)) void
log_event(struct timeline *timeline, struct rec_event event, struct thread *thread)
{
    event.time_ns = timeline->now_ns;
    event.thread = thread_number(thread, &timeline->draft);
    event.outside = thread == &timeline->outside || thread == &timeline->unknown;
    event_log_add(&timeline->draft.digest->events, &event);
}

static void log_current(struct timeline *timeline, uint32_t cpu)
{
    struct thread *thread = timeline->cpus[cpu].current;
    enum rec_event_kind kind = thread == &timeline->unknown ? REC_EVENT_GAP : REC_EVENT_CURRENT;
    log_event(timeline, (struct rec_event){.cpu = cpu, .kind = kind}, thread);
}

static void on_switch(struct timeline *timeline, uint32_t cpu, struct thread *next,
                      enum sched_leave how)
{
    struct thread *prev = timeline->cpus[cpu].current;
    enum rec_state left_in = how == LEAVE_DEAD ? REC_EXITED : state_after[how];
    log_event(timeline,
              (struct rec_event){.cpu = cpu, .kind = REC_EVENT_SWITCH, .left_in = left_in}, next);
    timeline->cpus[cpu].switches++;
    states_vacate(timeline, cpu, state_after[how]);
    states_occupy(timeline, cpu, next);
    if (!thread_is_real(prev))
        return;
    prev->tally->switches++;
    prev->tally->preemptions += how == LEAVE_RUNNABLE;
    if (how == LEAVE_DEAD)
        states_retire(timeline, prev);
}

static void set_current(struct timeline *timeline, uint32_t cpu, struct thread *thread)
{
    if (thread == timeline->cpus[cpu].current)
        return;
    states_vacate(timeline, cpu, REC_UNKNOWN);
    states_occupy(timeline, cpu, thread);
    log_current(timeline, cpu);
}

static void on_waking(struct timeline *timeline, struct thread *thread, int cpu)
{
    thread->woken_while_running = thread->state == REC_RUNNING;
    if (thread->state != REC_RUNNING && thread->state != REC_WAITING)
        states_set(timeline, thread, REC_WAITING, cpu);
}

static void on_throttled(struct cpu *cpu, const struct thread *thread, const __u64 *extra)
{
    for (uint32_t i = 0; i < cpu->waiting_count; i++) {
        struct thread *waiter = cpu->waiting[i];
        if (waiter->info.cpu_group != thread->info.cpu_group)
            continue;
        waiter->tally->throttled_ns += extra[0];
        waiter->quota_us = (uint32_t)(extra[1] >> 32);
        waiter->quota_period_us = (uint32_t)extra[1];
    }
}

/* The thread that info describes, which takes the place of any other with its tid. */
static struct thread *admit(struct timeline *timeline, const struct task_info *info)
{
    struct thread *thread = thread_table_find(&timeline->threads, info->tid);
    if (thread && thread->info.start_ns == info->start_ns)
        return thread;
    if (thread)
        states_retire(timeline, thread);
    thread = thread_new(info, timeline->now_ns);
    thread_table_add(&timeline->threads, info->tid, thread);
    return thread;
}

static void describe(struct timeline *timeline, struct thread *thread, const struct task_info *info)
{
    if (!thread->tally)
        thread_report_rest(thread, timeline->span_start_ns, &timeline->draft);
    thread->info = *info;
    thread->digest_serial = 0;
    if (thread->state == REC_RUNNING)
        log_current(timeline, thread->cpu);
}

static void on_task(struct timeline *timeline, const __u64 *words)
{
    struct task_info info;
    memcpy(&info, words, sizeof(info));
    describe(timeline, admit(timeline, &info), &info);
}

static void lose_track_off_cpu(struct timeline *timeline, struct thread *thread)
{
    if (thread->state != REC_RUNNING && thread->state != REC_UNKNOWN)
        states_set_resting(timeline, thread, REC_UNKNOWN, thread->cpu);
}

/* The CPU may wake or run any thread unseen, so only those on other CPUs are still known. */
static void on_gap(struct timeline *timeline, uint32_t cpu)
{
    set_current(timeline, cpu, &timeline->unknown);
    if (!timeline->cpus[cpu].gap_start_ns)
        timeline->cpus[cpu].gap_start_ns = timeline->now_ns;
    if (!timeline->blind)
        each_thread(timeline, lose_track_off_cpu);
    timeline->blind = true;
}

/* It is reported for the rest of this span, as idle, and then not until it is back. */
static void on_offline(struct timeline *timeline, uint32_t cpu)
{
    states_vacate(timeline, cpu, REC_SLEEPING);
    states_occupy(timeline, cpu, &timeline->idle);
    log_current(timeline, cpu);
    timeline->cpus[cpu].seen = false;
}

static void on_thread_event(struct timeline *timeline, uint32_t cpu, struct thread *thread,
                            enum sched_event kind, const __u64 *extra)
{
    if (kind == EVENT_THROTTLED) {
        on_throttled(&timeline->cpus[cpu], thread, extra);
        return;
    }
    if (kind == EVENT_LEFT) {
        states_retire(timeline, thread);
        return;
    }
    if (kind == EVENT_NEW)
        on_waking(timeline, thread, (int)*extra);
    else
        states_migrate(timeline, thread, (int)*extra);
    enum rec_event_kind logged = kind == EVENT_NEW ? REC_EVENT_NEW : REC_EVENT_MIGRATE;
    log_event(timeline, (struct rec_event){.cpu = cpu, .kind = logged, .target_cpu = *extra},
              thread);
}

/* Not inlined, so that switches and wakings pay nothing for it. */
G_GNUC_NO_INLINE static void on_rarer_event(struct timeline *timeline, uint32_t cpu,
                                            struct thread *thread, enum sched_event kind,
                                            const __u64 *extra)
{
    /* After an exec from a thread, the old leader's end can pass for that of its successor. */
    timeline->has_doubts |= kind == EVENT_LEFT;
    if (kind == EVENT_TASK)
        on_task(timeline, extra);
    else if (kind == EVENT_GAP)
        on_gap(timeline, cpu);
    else if (kind == EVENT_CURRENT)
        set_current(timeline, cpu, thread);
    else if (kind == EVENT_OFFLINE)
        on_offline(timeline, cpu);
    else if (thread_is_real(thread))
        on_thread_event(timeline, cpu, thread, kind, extra);
}

static void move_to(struct timeline *timeline, uint64_t time_ns)
{
    timeline->now_ns = MAX(timeline->now_ns, time_ns);
}

void timeline_event(struct timeline *timeline, uint32_t cpu, uint64_t time_ns, uint64_t word,
                    const __u64 *extra)
{
    move_to(timeline, time_ns);
    struct thread *thread = find(timeline, event_thread(word));
    enum sched_event kind = event_kind(word);
    if (G_UNLIKELY(thread == &timeline->unknown) && kind != EVENT_TASK)
        timeline->has_doubts = true;
    if (kind == EVENT_SWITCH) {
        on_switch(timeline, cpu, thread, event_detail(word));
    } else if (kind == EVENT_WAKING && thread_is_real(thread)) {
        on_waking(timeline, thread, thread->cpu);
        log_event(timeline, (struct rec_event){.cpu = cpu, .kind = REC_EVENT_WAKING}, thread);
    } else {
        on_rarer_event(timeline, cpu, thread, kind, extra);
    }
}

bool timeline_outgrows_caches(const struct timeline *timeline)
{
    return timeline->active->len > CACHED_THREADS;
}

static inline void prefetch(const void *object, size_t bytes)
{
    for (size_t at = 0; at < bytes + CACHE_LINE_BYTES - 1; at += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)object + at);
}

/* A waking thread has been away the longest. Finding its tally takes two steps. */
void timeline_expect(struct timeline *timeline, uint64_t next, uint64_t after_next)
{
    if (event_kind(after_next) == EVENT_WAKING)
        prefetch(find(timeline, event_thread(after_next)), offsetof(struct thread, info));
    if (event_kind(next) != EVENT_WAKING)
        return;
    const struct tally *tally = find(timeline, event_thread(next))->tally;
    if (tally)
        prefetch(tally, offsetof(struct tally, behind.slots[HOLDER_THREADS]));
}

bool timeline_needs_census(const struct timeline *timeline)
{
    return timeline->blind;
}

bool timeline_has_doubts(const struct timeline *timeline)
{
    return timeline->has_doubts;
}

static void report_gaps(struct timeline *timeline, bool they_go_on)
{
    for (uint32_t i = 0; i < timeline->cpu_count; i++) {
        struct cpu *cpu = &timeline->cpus[i];
        if (!cpu->gap_start_ns)
            continue;
        struct rec_gap gap = {i, cpu->gap_start_ns, timeline->now_ns};
        g_array_append_val(timeline->draft.digest->gaps, gap);
        cpu->gap_start_ns = they_go_on ? timeline->now_ns : 0;
    }
}

void timeline_begin_census(struct timeline *timeline, uint64_t time_ns)
{
    move_to(timeline, time_ns);
    report_gaps(timeline, false);
    timeline->blind = timeline->has_doubts = false;
    timeline->census_start_ns = timeline->now_ns;
    timeline->retired = g_hash_table_new(NULL, NULL);
}

static void retire_if_unknown(struct timeline *timeline, struct thread *thread)
{
    if (thread->state == REC_UNKNOWN)
        states_retire(timeline, thread);
}

/* A thread that is still unknown had no event during the census, so what that saw still holds. */
static void apply_census(struct timeline *timeline, const struct census_entry *entry)
{
    struct thread *thread = admit(timeline, &entry->task);
    if (thread_is_blocked(thread) && thread->entered_ns <= timeline->census_start_ns &&
        memcmp(&thread->info, &entry->task, sizeof(entry->task)) != 0)
        describe(timeline, thread, &entry->task);
    if (thread->state != REC_UNKNOWN)
        return;
    if (entry->on_cpu && timeline->cpus[entry->cpu].current == &timeline->unknown)
        set_current(timeline, entry->cpu, thread);
    else if (entry->state == LEAVE_RUNNABLE)
        states_set(timeline, thread, REC_WAITING, (int)entry->cpu);
    else
        states_set_resting(timeline, thread, state_after[entry->state], (int)entry->cpu);
    thread->entered_unseen = true;
}

void timeline_end_census(struct timeline *timeline, uint64_t time_ns,
                         const struct census_entry *entries, size_t count)
{
    move_to(timeline, time_ns);
    g_autoptr(GHashTable) retired = g_steal_pointer(&timeline->retired);
    if (timeline->blind)
        return;
    for (size_t i = 0; i < count; i++)
        if (!g_hash_table_contains(retired, GUINT_TO_POINTER(entries[i].task.tid)))
            apply_census(timeline, &entries[i]);
    each_thread(timeline, retire_if_unknown);
}

static void report_resting(struct timeline *timeline, struct thread *thread)
{
    if (!thread->tally)
        thread_report_rest(thread, timeline->now_ns, &timeline->draft);
    if (!thread_is_blocked(thread))
        return;
    struct blocked_thread blocked = {thread_number(thread, &timeline->draft),
                                     thread->state == REC_UNINTERRUPTIBLE, thread->entered_ns};
    g_array_append_val(timeline->draft.digest->blocked, blocked);
}

static void report_cpu(struct timeline *timeline, uint32_t number)
{
    struct cpu *cpu = &timeline->cpus[number];
    states_charge_cpu(timeline, cpu);
    struct rec_cpu_activity row = {
        .cpu = number,
        .start_ns = timeline->span_start_ns,
        .end_ns = timeline->now_ns,
        .busy_ns = cpu->held_ns[REC_HOLDER_THREAD],
        .outside_ns = cpu->held_ns[REC_HOLDER_OUTSIDE],
        .idle_ns = cpu->held_ns[REC_HOLDER_IDLE],
        .unknown_ns = cpu->held_ns[REC_HOLDER_OTHERS],
        .switches = cpu->switches,
    };
    if ((cpu->seen || row.busy_ns || row.outside_ns) && row.end_ns > row.start_ns)
        g_array_append_val(timeline->draft.digest->cpu_activities, row);
    memset(cpu->held_ns, 0, sizeof(cpu->held_ns));
    cpu->switches = 0;
}

void timeline_end_span(struct timeline *timeline, uint64_t time_ns, bool everyone)
{
    move_to(timeline, time_ns);
    for (uint32_t i = 0; i < timeline->cpu_count; i++)
        report_cpu(timeline, i);
    report_gaps(timeline, true);

    for (size_t i = timeline->active->len; i-- > 0;) {
        struct thread *thread = timeline->active->pdata[i];
        if (thread->state != REC_EXITED)
            thread_report_tally(thread, timeline->now_ns, &timeline->draft);
        if (thread->state != REC_RUNNING && thread->state != REC_WAITING) {
            g_clear_pointer(&thread->tally, g_free);
            thread_unref(g_ptr_array_steal_index_fast(timeline->active, i));
        }
    }
    if (everyone)
        each_thread(timeline, report_resting);
    timeline->span_start_ns = timeline->now_ns;
    timeline->draft.span_waits = timeline->draft.longest_wait_ns = 0;
}

struct sched_digest *timeline_take_digest(struct timeline *timeline, uint64_t time_ns)
{
    move_to(timeline, time_ns);
    struct sched_digest *digest = timeline->draft.digest;
    digest->end_ns = timeline->now_ns;
    timeline->draft.digest = sched_digest_new(timeline->now_ns);
    timeline->draft.serial++;
    for (uint32_t cpu = 0; cpu < timeline->cpu_count; cpu++)
        if (timeline->cpus[cpu].seen)
            log_current(timeline, cpu);
    return digest;
}

struct timeline *timeline_new(uint32_t possible_cpus, uint64_t now_ns)
{
    struct timeline *timeline = g_new0(struct timeline, 1);
    timeline->now_ns = timeline->span_start_ns = now_ns;
    timeline->blind = true;
    timeline->draft = (struct digest_draft){.digest = sched_digest_new(now_ns), .serial = 1};
    timeline->active = g_ptr_array_new();
    /* Turns refer to the stand-ins too, and must never free them. */
    timeline->idle = (struct thread){.kind = REC_HOLDER_IDLE, .references = 1};
    timeline->outside = (struct thread){.kind = REC_HOLDER_OUTSIDE, .references = 1};
    timeline->unknown = (struct thread){.kind = REC_HOLDER_OTHERS, .references = 1};
    timeline->cpu_count = possible_cpus;
    timeline->cpus = g_new(struct cpu, possible_cpus);
    for (uint32_t i = 0; i < possible_cpus; i++)
        timeline->cpus[i] = (struct cpu){.current = &timeline->unknown, .since_ns = now_ns};
    return timeline;
}

void timeline_free(struct timeline *timeline)
{
    if (!timeline)
        return;
    each_thread(timeline, states_retire);
    timeline_end_span(timeline, timeline->now_ns, false);
    for (uint32_t i = 0; i < timeline->cpu_count; i++)
        g_free(timeline->cpus[i].waiting);
    g_free(timeline->cpus);
    g_ptr_array_unref(timeline->active);
    sched_digest_free(timeline->draft.digest);
    g_free(timeline);
}
