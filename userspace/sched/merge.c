#include "sched/merge.h"

#define NO_EVENT UINT64_MAX

enum {
    CLAIM_CPU_BITS = 14
};

struct ring_reader {
    uint64_t next_ns; /* the time of the event at tail */
    uint64_t last_ns; /* of the one before */
    uint64_t tail, head;
    const __u64 *words;
    uint32_t cpu;
};

struct sched_merge {
    struct sched_ring *rings;
    uint32_t mask, cpus;
    struct ring_reader *readers;
    /* A tournament: each node is the larger of its two children, and the CPUs' claims are leaves.
     */
    uint64_t *claims;
};

struct sched_merge *sched_merge_new(struct sched_ring *rings, const __u64 *words,
                                    uint32_t ring_words, uint32_t cpus)
{
    struct sched_merge *merge = g_new(struct sched_merge, 1);
    *merge = (struct sched_merge){
        .rings = rings,
        .mask = ring_words - 1,
        .cpus = cpus,
        .readers = g_new(struct ring_reader, cpus),
        .claims = g_new0(uint64_t, 2 * (size_t)cpus),
    };
    for (uint32_t cpu = 0; cpu < cpus; cpu++)
        merge->readers[cpu] =
            (struct ring_reader){.words = words + (size_t)cpu * ring_words, .cpu = cpu};
    return merge;
}

void sched_merge_free(struct sched_merge *merge)
{
    if (!merge)
        return;
    g_free(merge->readers);
    g_free(merge->claims);
    g_free(merge);
}

static inline void peek(struct ring_reader *reader, uint32_t mask)
{
    for (; reader->tail != reader->head; reader->tail++) {
        uint64_t word = reader->words[reader->tail & mask];
        if (event_kind(word) != EVENT_CLOCK) {
            reader->next_ns = reader->last_ns + (word >> EVENT_DELTA_SHIFT);
            return;
        }
        reader->last_ns = word >> EVENT_KIND_BITS;
    }
    reader->next_ns = NO_EVENT;
}

/* The older a CPU's next event, the larger its claim. It is 0 without one that is due. */
static inline uint64_t claim_of(const struct ring_reader *reader, uint64_t until_ns)
{
    return reader->next_ns > until_ns
               ? 0
               : (until_ns - reader->next_ns + 1) << CLAIM_CPU_BITS | reader->cpu;
}

/* Returns the largest claim of all. Unlike a heap's, its steps need no branch. */
static inline uint64_t enter_claim(uint64_t *claims, uint32_t leaf, uint64_t claim)
{
    for (uint32_t node = leaf; node > 1; node /= 2) {
        claims[node] = claim;
        claim = MAX(claim, claims[node ^ 1]);
    }
    return claim;
}

static inline uint32_t feed_one(struct ring_reader *reader, uint32_t mask,
                                struct timeline *timeline)
{
    uint64_t word = reader->words[reader->tail++ & mask];
    __u64 extra[EVENT_TASK_WORDS];
    bool is_plain = event_kind(word) <= EVENT_WAKING;
    for (uint32_t i = 0; !is_plain && i < event_extra_words(event_kind(word)); i++)
        extra[i] = reader->words[reader->tail++ & mask];
    reader->last_ns = reader->next_ns;
    timeline_event(timeline, reader->cpu, reader->last_ns, word, extra);
    peek(reader, mask);
    return event_is_counted(event_kind(word));
}

uint64_t sched_merge_until(struct sched_merge *merge, uint64_t until_ns, struct timeline *timeline)
{
    uint64_t largest = 0;
    for (uint32_t cpu = 0; cpu < merge->cpus; cpu++) {
        struct ring_reader *reader = &merge->readers[cpu];
        reader->head = __atomic_load_n(&merge->rings[cpu].head, __ATOMIC_ACQUIRE);
        peek(reader, merge->mask);
        largest = enter_claim(merge->claims, merge->cpus + cpu, claim_of(reader, until_ns));
    }

    uint64_t events = 0;
    bool looks_ahead = timeline_outgrows_caches(timeline);
    while (largest) {
        uint32_t cpu = largest & ((1 << CLAIM_CPU_BITS) - 1);
        struct ring_reader *reader = &merge->readers[cpu];
        events += feed_one(reader, merge->mask, timeline);
        if (looks_ahead && reader->head - reader->tail > 1)
            timeline_expect(timeline, reader->words[reader->tail & merge->mask],
                            reader->words[(reader->tail + 1) & merge->mask]);
        uint64_t claim = claim_of(reader, until_ns);
        if (!claim)
            __atomic_store_n(&merge->rings[cpu].tail, reader->tail, __ATOMIC_RELEASE);
        largest = enter_claim(merge->claims, merge->cpus + cpu, claim);
    }
    return events;
}

uint64_t sched_merge_discard(struct sched_merge *merge, uint64_t until_ns)
{
    uint64_t events = 0;
    for (uint32_t cpu = 0; cpu < merge->cpus; cpu++) {
        struct ring_reader *reader = &merge->readers[cpu];
        reader->head = __atomic_load_n(&merge->rings[cpu].head, __ATOMIC_ACQUIRE);
        for (peek(reader, merge->mask); reader->next_ns <= until_ns; peek(reader, merge->mask)) {
            enum sched_event kind = event_kind(reader->words[reader->tail & merge->mask]);
            reader->tail += 1 + event_extra_words(kind);
            reader->last_ns = reader->next_ns;
            events += event_is_counted(kind);
        }
        __atomic_store_n(&merge->rings[cpu].tail, reader->tail, __ATOMIC_RELEASE);
    }
    return events;
}

uint64_t sched_merge_lost(const struct sched_merge *merge)
{
    uint64_t lost = 0;
    for (uint32_t cpu = 0; cpu < merge->cpus; cpu++)
        lost += read_once(merge->rings[cpu].lost);
    return lost;
}
