#include "sched/states.h"

#include "base/clock.h"

/*
 * Every turn that a thread waits behind is noted. In a long queue that is done less often, for
 * whoever runs just then, which bounds the cost of charging them and is right on average.
 */
enum {
    SHORT_QUEUE = 8,
    CHARGE_NS_PER_WAITER = 10 * NS_PER_US
};

G_GNUC_NO_INLINE static struct tally *start_tally(struct timeline *timeline, struct thread *thread)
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

/* Returns the turns that it was waiting behind. */
static inline const struct turns *dequeue(struct timeline *timeline, struct thread *thread)
{
    if (thread->cpu == NO_CPU)
        return turns_until(&timeline->unknown_turns, &timeline->unknown, timeline->now_ns);
    struct cpu *cpu = &timeline->cpus[thread->cpu];
    struct thread *last = cpu->waiting[--cpu->waiting_count];
    last->queue_index = thread->queue_index;
    cpu->waiting[last->queue_index] = last;
    return turns_until(&cpu->turns, cpu->current, timeline->now_ns);
}

static inline __attribute__((always_inline)) void
set_state(struct timeline *timeline, struct thread *thread, enum rec_state state, int cpu)
{
    struct tally *tally = tally_of(timeline, thread);
    uint64_t now_ns = timeline->now_ns;
    tally->ns[thread->state] += now_ns - thread->since_ns;
    thread->since_ns = now_ns;
    if (thread->state == REC_WAITING) {
        const struct turns *turns = dequeue(timeline, thread);
        thread->cpu = cpu;
        thread_end_wait(thread, turns, state == REC_RUNNING, now_ns, &timeline->draft);
    }
    thread->cpu = cpu;
    thread->state = timeline->blind && state != REC_RUNNING ? REC_UNKNOWN : state;
    thread->entered_ns = now_ns;
    thread->entered_unseen = false;
    if (thread->state == REC_WAITING) {
        tally->charged_until_ns = now_ns;
        enqueue(timeline, thread);
    }
}

void states_set(struct timeline *timeline, struct thread *thread, enum rec_state state, int cpu)
{
    set_state(timeline, thread, state, cpu);
}

void states_set_resting(struct timeline *timeline, struct thread *thread, enum rec_state state,
                        int cpu)
{
    if (thread->tally) {
        states_set(timeline, thread, state, cpu);
        return;
    }
    thread_report_rest(thread, timeline->now_ns, &timeline->draft);
    thread->state = state;
    thread->entered_ns = timeline->now_ns;
    thread->cpu = cpu;
}

static inline void account_cpu(const struct timeline *timeline, struct cpu *cpu)
{
    cpu->held_ns[cpu->current->kind] += timeline->now_ns - cpu->since_ns;
    cpu->since_ns = timeline->now_ns;
}

/* No wait needs the turns so far after this. */
G_GNUC_NO_INLINE static void charge_queue(const struct timeline *timeline, struct cpu *cpu)
{
    struct turns *turns = turns_until(&cpu->turns, cpu->current, timeline->now_ns);
    cpu->noted_ns = timeline->now_ns;
    for (uint32_t i = 0; i < cpu->waiting_count; i++)
        thread_charge_wait(cpu->waiting[i], turns, timeline->now_ns);
    while (turns->ended)
        thread_unref(turns->list[--turns->ended].holder);
}

static inline void note_turn(const struct timeline *timeline, struct cpu *cpu)
{
    cpu->noted_ns = timeline->now_ns;
    if (G_UNLIKELY(cpu->turns.ended == MOST_TURNS - 1))
        charge_queue(timeline, cpu);
    else if (cpu->waiting_count)
        turns_until(&cpu->turns, thread_ref(cpu->current), timeline->now_ns)->ended++;
}

void states_charge_cpu(struct timeline *timeline, struct cpu *cpu)
{
    account_cpu(timeline, cpu);
    charge_queue(timeline, cpu);
}

void states_vacate(struct timeline *timeline, uint32_t cpu, enum rec_state state)
{
    struct thread *thread = timeline->cpus[cpu].current;
    if (thread_is_real(thread))
        set_state(timeline, thread, state, thread->cpu);
}

static inline void hand_over(struct timeline *timeline, struct cpu *cpu, struct thread *thread)
{
    account_cpu(timeline, cpu);
    if (cpu->waiting_count <= SHORT_QUEUE ||
        timeline->now_ns - cpu->noted_ns >= (uint64_t)cpu->waiting_count * CHARGE_NS_PER_WAITER)
        note_turn(timeline, cpu);
    cpu->current = thread;
    cpu->seen = true;
}

static void lose_track(struct timeline *timeline, struct thread *thread)
{
    bool was_running = thread->state == REC_RUNNING;
    states_set(timeline, thread, REC_UNKNOWN, thread->cpu);
    if (was_running)
        hand_over(timeline, &timeline->cpus[thread->cpu], &timeline->unknown);
}

/* Its waking came while it was still on its way to sleep, so it has been runnable ever since. */
static void backdate_wait(struct timeline *timeline, struct thread *thread)
{
    uint64_t now_ns = timeline->now_ns;
    tally_of(timeline, thread);
    timeline->now_ns = thread->since_ns;
    states_set(timeline, thread, REC_WAITING, NO_CPU);
    timeline->now_ns = now_ns;
}

void states_occupy(struct timeline *timeline, uint32_t cpu, struct thread *thread)
{
    if (thread_is_real(thread)) {
        if (G_UNLIKELY(thread->state == REC_RUNNING))
            lose_track(timeline, thread);
        if (G_UNLIKELY(thread->woken_while_running && thread_is_blocked(thread)))
            backdate_wait(timeline, thread);
        thread->woken_while_running = false;
        set_state(timeline, thread, REC_RUNNING, (int)cpu);
    }
    hand_over(timeline, &timeline->cpus[cpu], thread);
}

void states_migrate(struct timeline *timeline, struct thread *thread, int cpu)
{
    if (thread->cpu == cpu || thread->state == REC_RUNNING)
        return;
    tally_of(timeline, thread)->migrations += thread->cpu != NO_CPU;
    if (thread->state == REC_WAITING)
        thread_charge_wait(thread, dequeue(timeline, thread), timeline->now_ns);
    thread->cpu = cpu;
    if (thread->state == REC_WAITING)
        enqueue(timeline, thread);
}

void states_retire(struct timeline *timeline, struct thread *thread)
{
    lose_track(timeline, thread);
    thread->state = REC_EXITED;
    thread_report_tally(thread, timeline->now_ns, &timeline->draft);
    /* Not left to the span's end, when thousands of brief threads may have come and gone. */
    g_clear_pointer(&thread->tally, g_free);
    if (timeline->retired)
        g_hash_table_add(timeline->retired, GUINT_TO_POINTER(thread->info.tid));
    thread_table_remove(&timeline->threads, thread->info.tid);
    thread_unref(thread);
}
