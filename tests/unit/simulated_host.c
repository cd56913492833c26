#include "simulated_host.h"

#include "base/array.h"

static uint32_t below(const struct simulated_host *host, uint32_t limit)
{
    return (uint32_t)g_rand_int_range(host->random, 0, (int32_t)limit);
}

static void put_word(struct simulated_host *host, uint32_t cpu, uint64_t word)
{
    host->words[(size_t)cpu * host->ring_words + host->rings[cpu].head++ % host->ring_words] = word;
}

static void put_timed(struct simulated_host *host, uint32_t cpu, uint32_t word)
{
    uint64_t delta = host->now_ns - host->rings[cpu].last_event_ns;
    if (delta >> EVENT_DELTA_SHIFT)
        put_word(host, cpu, host->now_ns << EVENT_KIND_BITS | EVENT_CLOCK);
    put_word(host, cpu, (delta >> EVENT_DELTA_SHIFT ? 0 : delta << EVENT_DELTA_SHIFT) | word);
    host->rings[cpu].last_event_ns = host->now_ns;
}

static bool put(struct simulated_host *host, uint32_t cpu, uint32_t word, const void *extra)
{
    struct sched_ring *ring = &host->rings[cpu];
    uint32_t extra_words = event_extra_words(event_kind(word));
    if (host->ring_words - (ring->head - ring->tail) < (ring->in_gap ? host->ring_words / 2 : 20)) {
        if (!ring->in_gap)
            put_timed(host, cpu, event_word(EVENT_GAP, 0, 0));
        ring->in_gap = true;
        ring->current = THREAD_UNKNOWN;
        ring->lost += event_is_counted(event_kind(word));
        return false;
    }
    ring->in_gap = false;
    put_timed(host, cpu, word);
    for (uint32_t i = 0; extra && i < extra_words; i++)
        put_word(host, cpu, ((const uint64_t *)extra)[i]);
    return true;
}

static uint32_t identify(struct simulated_host *host, uint32_t cpu, struct simulated_thread *thread)
{
    if (thread && !thread->announced)
        thread->announced =
            put(host, cpu, event_word(EVENT_TASK, thread->info.tid, 0), &thread->info);
    return thread ? thread->info.tid : THREAD_IDLE;
}

static void put_about(struct simulated_host *host, enum sched_event kind,
                      struct simulated_thread *thread)
{
    uint32_t cpu = below(host, host->cpu_count);
    put(host, cpu, event_word(kind, identify(host, cpu, thread), 0), &(uint64_t){thread->cpu});
}

static void move(struct simulated_host *host, struct simulated_thread *thread, enum rec_state state)
{
    thread->ns[thread->state] += host->now_ns - thread->since_ns;
    thread->since_ns = host->now_ns;
    thread->state = state;
    if (state == REC_WAITING)
        g_queue_push_tail_link(&host->cpus[thread->cpu].queue, &thread->link);
    else if (state == REC_SLEEPING || state == REC_UNINTERRUPTIBLE)
        g_queue_push_tail_link(&host->sleepers, &thread->link);
}

static struct simulated_thread *add_thread(struct simulated_host *host, uint32_t tid,
                                           enum rec_state state)
{
    struct simulated_thread *thread = g_new0(struct simulated_thread, 1);
    thread->info = (struct task_info){.start_ns = host->now_ns,
                                      .cgroup_id = tid / 16,
                                      .pid = tid / 4,
                                      .tid = tid,
                                      .parent_pid = host->threads->len};
    thread->cpu = below(host, host->cpu_count);
    thread->since_ns = host->now_ns;
    thread->link.data = thread;
    g_ptr_array_add(host->threads, thread);
    move(host, thread, state);
    return thread;
}

struct simulated_host *simulated_host_new(uint32_t seed, uint32_t cpus, uint32_t threads,
                                          uint32_t ring_words)
{
    struct simulated_host *host = g_new(struct simulated_host, 1);
    *host = (struct simulated_host){
        .random = g_rand_new_with_seed(seed),
        .cpu_count = cpus,
        .ring_words = ring_words,
        .mean_step_ns = 50000,
        .now_ns = UINT64_C(1) << 40,
        .rings = g_new0(struct sched_ring, cpus),
        .words = g_new0(__u64, (size_t)cpus * ring_words),
        .cpus = g_new0(struct simulated_cpu, cpus),
        .threads = g_ptr_array_new_with_free_func(g_free),
    };
    for (uint32_t cpu = 0; cpu < cpus; cpu++)
        put(host, cpu, event_word(EVENT_CURRENT, THREAD_IDLE, 0), NULL);
    for (uint32_t i = 0; i < threads; i++)
        add_thread(host, 16 + i, REC_SLEEPING);
    return host;
}

void simulated_host_free(struct simulated_host *host)
{
    g_rand_free(host->random);
    g_ptr_array_unref(host->threads);
    g_free(host->rings);
    g_free(host->words);
    g_free(host->cpus);
    g_free(host);
}

static struct simulated_thread *pop(GQueue *queue)
{
    GList *link = g_queue_pop_head_link(queue);
    return link ? link->data : NULL;
}

static void switch_cpu(struct simulated_host *host, uint32_t cpu)
{
    static const enum rec_state after[] = {REC_WAITING, REC_SLEEPING, REC_UNINTERRUPTIBLE,
                                           REC_EXITED};
    static const enum sched_leave ways[] = {LEAVE_RUNNABLE, LEAVE_UNINTERRUPTIBLE, LEAVE_SLEEPING,
                                            LEAVE_SLEEPING, LEAVE_SLEEPING};
    struct simulated_thread *prev = host->cpus[cpu].current;
    struct simulated_thread *next = host->cpus[cpu].current = pop(&host->cpus[cpu].queue);
    if (!prev && !next)
        return;
    enum sched_leave how = host->exit_one_in && !below(host, host->exit_one_in)
                               ? LEAVE_DEAD
                               : ways[below(host, G_N_ELEMENTS(ways))];
    uint32_t from = identify(host, cpu, prev);
    uint32_t to = identify(host, cpu, next);
    struct sched_ring *ring = &host->rings[cpu];
    if (ring->current != from)
        put(host, cpu, event_word(EVENT_CURRENT, from, 0), NULL);
    if (put(host, cpu, event_word(EVENT_SWITCH, to, how), NULL))
        ring->current = to;
    if (next)
        move(host, next, REC_RUNNING);
    if (!prev)
        return;
    prev->switches++;
    move(host, prev, after[how]);
    host->now_ns += how == LEAVE_DEAD;
    if (how == LEAVE_DEAD)
        put_about(host, EVENT_NEW, add_thread(host, prev->info.tid, REC_WAITING));
}

void simulated_host_step(struct simulated_host *host)
{
    host->now_ns += 1 + below(host, 2 * host->mean_step_ns);
    uint32_t cpu = below(host, host->cpu_count);
    uint32_t dice = below(host, 100);
    struct simulated_thread *thread = NULL;
    if (dice < 5 && (thread = pop(&host->cpus[cpu].queue))) {
        thread->cpu = below(host, host->cpu_count);
        thread->migrations += thread->cpu != cpu;
        put_about(host, EVENT_MIGRATE, thread);
        move(host, thread, REC_WAITING);
    } else if (dice < 42 && (thread = pop(&host->sleepers))) {
        put_about(host, EVENT_WAKING, thread);
        move(host, thread, REC_WAITING);
    } else {
        switch_cpu(host, cpu);
    }
}

void simulated_host_settle(struct simulated_host *host)
{
    for (unsigned i = 0; i < host->threads->len; i++) {
        struct simulated_thread *thread = host->threads->pdata[i];
        if (thread->state != REC_EXITED)
            thread->ns[thread->state] += host->now_ns - thread->since_ns;
        thread->since_ns = host->now_ns;
    }
}

uint64_t simulated_host_drain(struct simulated_host *host, struct sched_merge *merge,
                              struct timeline *timeline)
{
    static const enum sched_leave as_if_leaving[] = {
        [REC_SLEEPING] = LEAVE_SLEEPING, [REC_UNINTERRUPTIBLE] = LEAVE_UNINTERRUPTIBLE};
    uint64_t events = sched_merge_until(merge, host->now_ns, timeline);
    if (!timeline_needs_census(timeline))
        return events;
    g_autoptr(GArray) census = array_of(struct census_entry);
    for (unsigned i = 0; i < host->threads->len; i++) {
        const struct simulated_thread *thread = host->threads->pdata[i];
        if (thread->state == REC_EXITED)
            continue;
        struct census_entry entry = {thread->info, thread->cpu, thread->state == REC_RUNNING,
                                     as_if_leaving[thread->state]};
        g_array_append_val(census, entry);
    }
    timeline_begin_census(timeline, host->now_ns);
    timeline_end_census(timeline, host->now_ns, (void *)census->data, census->len);
    return events;
}
