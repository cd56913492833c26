#include "sched/merge.h"

#define NO_EVENT UINT64_MAX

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
    struct ring_reader **heap; /* the earliest first */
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
        .heap = g_new(struct ring_reader *, cpus),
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
    g_free(merge->heap);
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

static inline void sift_down(struct ring_reader **heap, uint32_t count, uint32_t at)
{
    struct ring_reader *moving = heap[at];
    for (uint32_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1]->next_ns < heap[child]->next_ns;
        if (moving->next_ns <= heap[child]->next_ns)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

static inline uint32_t feed_one(struct ring_reader *reader, uint32_t mask,
                                struct timeline *timeline)
{
    uint64_t word = reader->words[reader->tail++ & mask];
    __u64 extra[EVENT_TASK_WORDS];
    for (uint32_t i = 0; i < event_extra_words(event_kind(word)); i++)
        extra[i] = reader->words[reader->tail++ & mask];
    reader->last_ns = reader->next_ns;
    timeline_event(timeline, reader->cpu, reader->last_ns, word, extra);
    peek(reader, mask);
    return event_is_counted(event_kind(word));
}

uint64_t sched_merge_until(struct sched_merge *merge, uint64_t until_ns, struct timeline *timeline)
{
    struct ring_reader **heap = merge->heap;
    uint32_t count = 0;
    for (uint32_t cpu = 0; cpu < merge->cpus; cpu++) {
        struct ring_reader *reader = &merge->readers[cpu];
        reader->head = __atomic_load_n(&merge->rings[cpu].head, __ATOMIC_ACQUIRE);
        peek(reader, merge->mask);
        if (reader->next_ns <= until_ns)
            heap[count++] = reader;
    }
    for (uint32_t at = count / 2; at-- > 0;)
        sift_down(heap, count, at);

    uint64_t events = 0;
    while (count) {
        struct ring_reader *earliest = heap[0];
        events += feed_one(earliest, merge->mask, timeline);
        if (earliest->next_ns > until_ns) {
            __atomic_store_n(&merge->rings[earliest->cpu].tail, earliest->tail, __ATOMIC_RELEASE);
            heap[0] = heap[--count];
        }
        sift_down(heap, count, 0);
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
