/* Writing to this CPU's ring of scheduler events. Interrupts must be off: there is no lock. */
#pragma once

#include "arch_registers.h"
#include "sample_ring.h"
#include "sched_events.h"

const volatile __u32 sched_ring_words; /* a power of two */

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct sched_ring);
} sched_rings SEC(".maps");

/* The rings of all CPUs, one after the other. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, __u64);
} sched_words SEC(".maps");

/* Room that an event leaves free: for a clock before it, and a clock and a gap after it. */
enum {
    SCHED_SPARE_WORDS = 3,
    SCHED_DOORBELLS_PER_LAP = 8
};

struct sched_writer {
    struct sched_ring *ring;
    __u64 head;
    __u64 now;
    __u32 first_word;
};

static __always_inline bool sched_writer_open_for(struct sched_writer *writer, __u32 cpu, __u64 now)
{
    writer->first_word = cpu * sched_ring_words;
    writer->ring = bpf_map_lookup_elem(&sched_rings, &cpu);
    if (!writer->ring)
        return false;
    writer->head = writer->ring->head;
    writer->now = now;
    return true;
}

static __always_inline bool sched_writer_open(struct sched_writer *writer, __u64 now)
{
    return sched_writer_open_for(writer, bpf_get_smp_processor_id(), now);
}

static __always_inline void sched_put_word(struct sched_writer *writer, __u64 word)
{
    __u32 index = writer->first_word + (writer->head++ & (sched_ring_words - 1));
    __u64 *place = bpf_map_lookup_elem(&sched_words, &index);
    if (place)
        *place = word;
}

static __always_inline void sched_put_timed(struct sched_writer *writer, __u32 word)
{
    __u64 delta = writer->now - writer->ring->last_event_ns;
    if (delta >> EVENT_DELTA_SHIFT) {
        sched_put_word(writer, writer->now << EVENT_KIND_BITS | EVENT_CLOCK);
        delta = 0;
    }
    writer->ring->last_event_ns = writer->now;
    sched_put_word(writer, delta << EVENT_DELTA_SHIFT | word);
}

/* If this returns true, the event's extra words are to follow. */
static __always_inline bool sched_put_event(struct sched_writer *writer, enum sched_event kind,
                                            __u32 thread, __u32 detail)
{
    struct sched_ring *ring = writer->ring;
    __u64 room = sched_ring_words - (writer->head - read_once(ring->tail));
    /* After a gap, wait for real room, so that gaps are few and long. */
    __u64 needed =
        ring->in_gap ? sched_ring_words / 2 : 1 + event_extra_words(kind) + SCHED_SPARE_WORDS;
    if (room >= needed) {
        ring->in_gap = false;
        sched_put_timed(writer, event_word(kind, thread, detail));
        return true;
    }
    if (!ring->in_gap)
        sched_put_timed(writer, event_word(EVENT_GAP, 0, 0));
    ring->in_gap = true;
    ring->current = THREAD_UNKNOWN;
    ring->lost += event_is_counted(kind);
    return false;
}

static __always_inline void sched_writer_close(const struct sched_writer *writer)
{
    struct sched_ring *ring = writer->ring;
    __u64 stretch = sched_ring_words / SCHED_DOORBELLS_PER_LAP;
    bool entered_stretch = (ring->head ^ writer->head) >= stretch;
    arch_publish(&ring->head, writer->head);
    if (entered_stretch && writer->head - read_once(ring->tail) >= stretch / 2)
        wake_daemon();
}
