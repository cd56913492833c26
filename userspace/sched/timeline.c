#include "sched/timeline.h"

#include <string.h>

#include "base/clock.h"
#include "sched/thread.h"

/*
 * At every switch the waiting threads are charged to the one that ran. In a long queue that is done
 * less often, to whoever runs just then, which bounds the cost and is right on average.
 */
enum {
    SHORT_QUEUE = 8,
    CHARGE_NS_PER_WAITER = 10 * NS_PER_US
};

enum {
    TIDS_PER_LEAF = 256
};

struct cpu {
    struct thread *current;
    uint64_t since_ns;
    uint64_t charged_ns;
    uint64_t gap_start_ns; /* 0 outside a gap */
    uint32_t waiting_count, waiting_room;
    struct thread **waiting;
    bool seen;
    uint32_t switches;
    uint64_t held_ns[REC_HOLDER_OTHERS + 1];
};

struct leaf {
    uint32_t count;
    struct thread *threads[TIDS_PER_LEAF];
};

struct timeline {
    uint64_t now_ns, span_start_ns;
    bool blind;
    struct digest_draft draft;
    GPtrArray *active; /* the threads with a tally, each referenced */
    struct thread idle, outside, unknown;
    uint32_t cpu_count;
    struct cpu *cpus;
    struct leaf *by_tid[THREAD_LIMIT / TIDS_PER_LEAF];
};

static bool is_real(const struct thread *thread)
{
    return thread->kind == REC_HOLDER_THREAD;
}

static struct thread *find(struct timeline *timeline, uint32_t tid)
{
    if (tid == THREAD_IDLE)
        return &timeline->idle;
    if (tid >= THREAD_LIMIT)
        return &timeline->outside;
    const struct leaf *leaf = timeline->by_tid[tid / TIDS_PER_LEAF];
    struct thread *thread = leaf ? leaf->threads[tid % TIDS_PER_LEAF] : NULL;
    return thread ? thread : &timeline->unknown;
}

/* visit may retire the thread that it is given. */
static void each_thread(struct timeline *timeline, void visit(struct timeline *, struct thread *))
{
    for (size_t i = 0; i < G_N_ELEMENTS(timeline->by_tid); i++)
        for (size_t j = 0; j < TIDS_PER_LEAF && timeline->by_tid[i]; j++)
            if (timeline->by_tid[i]->threads[j])
                visit(timeline, timeline->by_tid[i]->threads[j]);
}

static struct tally *start_tally(struct timeline *timeline, struct thread *thread)
{
    thread_report_rest(thread, timeline->span_start_ns, &timeline->draft);
    thread->tally = g_new0(struct tally, 1);
    thread->tally->start_ns = thread->since_ns;
    g_ptr_array_add(timeline->active, thread_ref(thread));
    return thread->tally;
}

static inline struct tally *tally_of(struct timeline *timeline, struct thread *thread)
{
    return G_LIKELY(thread->tally) ? thread->tally : start_tally(timeline, thread);
}

static inline void charge_wait(struct timeline *timeline, struct thread *waiter,
                               struct thread *holder)
{
    struct tally *tally = waiter->tally;
    if (timeline->now_ns > tally->charged_until_ns)
        holders_add(&tally->present.holders, holder, timeline->now_ns - tally->charged_until_ns);
    tally->charged_until_ns = timeline->now_ns;
}

static inline void enqueue(struct timeline *timeline, struct thread *thread)
{
    if (thread->cpu == NO_CPU)
        return;
    struct cpu *cpu = &timeline->cpus[thread->cpu];
    if (G_UNLIKELY(cpu->waiting_count == cpu->waiting_room)) {
        cpu->waiting_room = 2 * cpu->waiting_room + SHORT_QUEUE;
        cpu->waiting = g_renew(struct thread *, cpu->waiting, cpu->waiting_room);
    }
    thread->queue_index = cpu->waiting_count++;
    cpu->waiting[thread->queue_index] = thread;
}

static inline void dequeue(struct timeline *timeline, struct thread *thread)
{
    if (thread->cpu == NO_CPU) {
        charge_wait(timeline, thread, &timeline->unknown);
        return;
    }
    struct cpu *cpu = &timeline->cpus[thread->cpu];
    charge_wait(timeline, thread, cpu->current);
    struct thread *last = cpu->waiting[--cpu->waiting_count];
    last->queue_index = thread->queue_index;
    cpu->waiting[last->queue_index] = last;
}

/* A thread that is running must be taken off its CPU first. cpu is where it is from now on. */
static inline void set_state(struct timeline *timeline, struct thread *thread,
                             enum thread_state state, int cpu)
{
    struct tally *tally = tally_of(timeline, thread);
    uint64_t now_ns = timeline->now_ns;
    tally->ns[thread->state] += now_ns - thread->since_ns;
    thread->since_ns = now_ns;
    if (thread->state == STATE_WAITING) {
        dequeue(timeline, thread);
        thread->cpu = cpu;
        if (state == STATE_RUNNING)
            thread_end_wait(thread, now_ns, &timeline->draft);
        holders_clear(&tally->present.holders);
    }
    thread->cpu = cpu;
    thread->state = timeline->blind && state != STATE_RUNNING ? STATE_UNKNOWN : state;
    if (thread->state == STATE_WAITING) {
        tally->present.start_ns = tally->charged_until_ns = now_ns;
        enqueue(timeline, thread);
    }
}

static inline void charge_cpu(struct timeline *timeline, struct cpu *cpu)
{
    uint64_t now_ns = timeline->now_ns;
    cpu->held_ns[cpu->current->kind] += now_ns - cpu->since_ns;
    cpu->since_ns = now_ns;
    if (cpu->waiting_count > SHORT_QUEUE &&
        now_ns - cpu->charged_ns < (uint64_t)cpu->waiting_count * CHARGE_NS_PER_WAITER)
        return;
    cpu->charged_ns = now_ns;
    for (uint32_t i = 0; i < cpu->waiting_count; i++)
        charge_wait(timeline, cpu->waiting[i], cpu->current);
}

/* Puts the CPU's thread in state. The caller then says who has the CPU. */
static inline void vacate(struct timeline *timeline, struct cpu *cpu, enum thread_state state)
{
    struct thread *thread = cpu->current;
    charge_cpu(timeline, cpu);
    if (is_real(thread))
        set_state(timeline, thread, state, thread->cpu);
}

static void lose_track(struct timeline *timeline, struct thread *thread)
{
    if (thread->state == STATE_RUNNING) {
        struct cpu *cpu = &timeline->cpus[thread->cpu];
        vacate(timeline, cpu, STATE_UNKNOWN);
        cpu->current = &timeline->unknown;
    } else if (thread->state != STATE_UNKNOWN) {
        set_state(timeline, thread, STATE_UNKNOWN, thread->cpu);
    }
}

/* Its waking came while it was still on its way to sleep, so it has been runnable ever since. */
static void backdate_wait(struct timeline *timeline, struct thread *thread)
{
    uint64_t now_ns = timeline->now_ns;
    tally_of(timeline, thread);
    timeline->now_ns = thread->since_ns;
    set_state(timeline, thread, STATE_WAITING, NO_CPU);
    timeline->now_ns = now_ns;
}

/* Follows vacate(). */
static inline void occupy(struct timeline *timeline, uint32_t cpu, struct thread *thread)
{
    if (is_real(thread)) {
        if (G_UNLIKELY(thread->state == STATE_RUNNING))
            lose_track(timeline, thread);
        if (G_UNLIKELY(thread->state == STATE_BLOCKED && thread->woken_while_running))
            backdate_wait(timeline, thread);
        thread->woken_while_running = false;
        set_state(timeline, thread, STATE_RUNNING, (int)cpu);
    }
    timeline->cpus[cpu].current = thread;
    timeline->cpus[cpu].seen = true;
}

static void retire(struct timeline *timeline, struct thread *thread)
{
    tally_of(timeline, thread);
    lose_track(timeline, thread);
    thread_report_tally(thread, timeline->now_ns, &timeline->draft);
    thread->gone = true;
    /* Not left to the span's end, when thousands of brief threads may have come and gone. */
    g_clear_pointer(&thread->tally, g_free);

    struct leaf **leaf = &timeline->by_tid[thread->info.tid / TIDS_PER_LEAF];
    (*leaf)->threads[thread->info.tid % TIDS_PER_LEAF] = NULL;
    if (--(*leaf)->count == 0)
        g_clear_pointer(leaf, g_free);
    thread_unref(thread);
}

static void on_switch(struct timeline *timeline, uint32_t cpu, struct thread *next,
                      enum sched_leave how)
{
    struct thread *prev = timeline->cpus[cpu].current;
    timeline->cpus[cpu].switches++;
    vacate(timeline, &timeline->cpus[cpu], how == LEAVE_RUNNABLE ? STATE_WAITING : STATE_BLOCKED);
    occupy(timeline, cpu, next);
    if (!is_real(prev))
        return;
    prev->tally->switches++;
    prev->tally->preemptions += how == LEAVE_RUNNABLE;
    if (how == LEAVE_DEAD)
        retire(timeline, prev);
}

static void on_waking(struct timeline *timeline, struct thread *thread, int cpu)
{
    thread->woken_while_running = thread->state == STATE_RUNNING;
    if (thread->state == STATE_BLOCKED || thread->state == STATE_UNKNOWN)
        set_state(timeline, thread, STATE_WAITING, cpu);
}

static void on_migration(struct timeline *timeline, struct thread *thread, int cpu)
{
    if (thread->cpu == cpu || thread->state == STATE_RUNNING)
        return;
    tally_of(timeline, thread)->migrations += thread->cpu != NO_CPU;
    if (thread->state == STATE_WAITING)
        dequeue(timeline, thread);
    thread->cpu = cpu;
    if (thread->state == STATE_WAITING)
        enqueue(timeline, thread);
}

/* The thread that info describes, which takes the place of any other with its tid. */
static struct thread *admit(struct timeline *timeline, const struct task_info *info)
{
    struct thread *thread = find(timeline, info->tid);
    if (is_real(thread) && thread->info.start_ns == info->start_ns)
        return thread;
    if (is_real(thread))
        retire(timeline, thread);
    struct leaf **leaf = &timeline->by_tid[info->tid / TIDS_PER_LEAF];
    if (!*leaf)
        *leaf = g_new0(struct leaf, 1);
    (*leaf)->count++;
    return (*leaf)->threads[info->tid % TIDS_PER_LEAF] = thread_new(info, timeline->now_ns);
}

static void on_task(struct timeline *timeline, const __u64 *words)
{
    struct task_info info;
    memcpy(&info, words, sizeof(info));
    struct thread *thread = admit(timeline, &info);
    if (!thread->tally)
        thread_report_rest(thread, timeline->span_start_ns, &timeline->draft);
    thread->info = info;
    thread->digest_serial = 0;
}

/* Between blocked and unknown. Most threads are asleep, and are spared a tally for that. */
static void set_resting_state(struct timeline *timeline, struct thread *thread,
                              enum thread_state state, int cpu)
{
    if (thread->tally) {
        set_state(timeline, thread, state, cpu);
        return;
    }
    thread_report_rest(thread, timeline->now_ns, &timeline->draft);
    thread->state = state;
    thread->cpu = cpu;
}

static void lose_track_off_cpu(struct timeline *timeline, struct thread *thread)
{
    if (thread->state == STATE_WAITING || thread->state == STATE_BLOCKED)
        set_resting_state(timeline, thread, STATE_UNKNOWN, thread->cpu);
}

/* The CPU may wake or run any thread unseen, so only those on other CPUs are still known. */
static void on_gap(struct timeline *timeline, uint32_t number)
{
    struct cpu *cpu = &timeline->cpus[number];
    vacate(timeline, cpu, STATE_UNKNOWN);
    occupy(timeline, number, &timeline->unknown);
    if (!cpu->gap_start_ns)
        cpu->gap_start_ns = timeline->now_ns;
    if (!timeline->blind)
        each_thread(timeline, lose_track_off_cpu);
    timeline->blind = true;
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
    if (kind == EVENT_SWITCH) {
        on_switch(timeline, cpu, thread, event_detail(word));
    } else if (kind == EVENT_TASK) {
        on_task(timeline, extra);
    } else if (kind == EVENT_GAP) {
        on_gap(timeline, cpu);
    } else if (kind == EVENT_CURRENT && thread != timeline->cpus[cpu].current) {
        vacate(timeline, &timeline->cpus[cpu], STATE_UNKNOWN);
        occupy(timeline, cpu, thread);
    } else if (!is_real(thread)) {
        return;
    } else if (kind == EVENT_WAKING || kind == EVENT_NEW) {
        on_waking(timeline, thread, kind == EVENT_NEW ? (int)*extra : thread->cpu);
    } else if (kind == EVENT_MIGRATE) {
        on_migration(timeline, thread, (int)*extra);
    } else if (kind == EVENT_LEFT) {
        retire(timeline, thread);
    }
}

bool timeline_needs_census(const struct timeline *timeline)
{
    return timeline->blind;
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
    timeline->blind = false;
}

static void retire_if_unknown(struct timeline *timeline, struct thread *thread)
{
    if (thread->state == STATE_UNKNOWN)
        retire(timeline, thread);
}

/* A thread that is still unknown had no event during the census, so what that saw still holds. */
static void apply_census(struct timeline *timeline, const struct census_entry *entry)
{
    struct thread *thread = admit(timeline, &entry->task);
    struct cpu *cpu = &timeline->cpus[entry->cpu];
    if (thread->state != STATE_UNKNOWN)
        return;
    enum thread_state state = entry->state == LEAVE_RUNNABLE ? STATE_WAITING : STATE_BLOCKED;
    if (entry->on_cpu && cpu->current == &timeline->unknown) {
        vacate(timeline, cpu, STATE_UNKNOWN);
        occupy(timeline, entry->cpu, thread);
    } else if (state == STATE_BLOCKED) {
        set_resting_state(timeline, thread, state, (int)entry->cpu);
    } else {
        set_state(timeline, thread, state, (int)entry->cpu);
    }
}

void timeline_end_census(struct timeline *timeline, uint64_t time_ns,
                         const struct census_entry *entries, size_t count)
{
    move_to(timeline, time_ns);
    if (timeline->blind)
        return;
    for (size_t i = 0; i < count; i++)
        if (entries[i].task.tid != THREAD_IDLE)
            apply_census(timeline, &entries[i]);
    each_thread(timeline, retire_if_unknown);
}

static void report_rest(struct timeline *timeline, struct thread *thread)
{
    if (!thread->tally)
        thread_report_rest(thread, timeline->now_ns, &timeline->draft);
}

static void report_cpu(struct timeline *timeline, uint32_t number)
{
    struct cpu *cpu = &timeline->cpus[number];
    charge_cpu(timeline, cpu);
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
    if (cpu->seen && row.end_ns > row.start_ns)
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
        if (!thread->gone)
            thread_report_tally(thread, timeline->now_ns, &timeline->draft);
        if (thread->state != STATE_RUNNING && thread->state != STATE_WAITING) {
            g_clear_pointer(&thread->tally, g_free);
            thread_unref(g_ptr_array_steal_index_fast(timeline->active, i));
        }
    }
    if (everyone)
        each_thread(timeline, report_rest);
    timeline->span_start_ns = timeline->now_ns;
}

struct sched_digest *timeline_take_digest(struct timeline *timeline)
{
    struct sched_digest *digest = timeline->draft.digest;
    timeline->draft.digest = sched_digest_new();
    timeline->draft.serial++;
    return digest;
}

struct timeline *timeline_new(uint32_t possible_cpus, uint64_t now_ns)
{
    struct timeline *timeline = g_new0(struct timeline, 1);
    timeline->now_ns = timeline->span_start_ns = now_ns;
    timeline->blind = true;
    timeline->draft = (struct digest_draft){sched_digest_new(), 1};
    timeline->active = g_ptr_array_new();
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
    each_thread(timeline, retire);
    timeline_end_span(timeline, timeline->now_ns, false);
    for (uint32_t i = 0; i < timeline->cpu_count; i++)
        g_free(timeline->cpus[i].waiting);
    g_free(timeline->cpus);
    g_ptr_array_unref(timeline->active);
    sched_digest_free(timeline->draft.digest);
    g_free(timeline);
}
