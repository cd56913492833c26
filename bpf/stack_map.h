/*
 * The stack map says which stacks the daemon has. A stack enters it only after it was sent whole,
 * so a full map costs bandwidth and never a stack. The daemon resizes it by putting in another.
 */
#pragma once

#include "bursts.h"
#include "sample_ring.h"

/* Random, so that nobody can make one stack pass for another. */
const volatile __u64 stack_hash_seed;

struct stack_ids {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u64));
    __uint(value_size, sizeof(__u32)); /* the map's generation */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 1);
    __type(key, __u32);
    __array(values, struct stack_ids);
} stack_map SEC(".maps");

static long hash_frame(__u32 round, struct sample_record **context)
{
    struct sample_record *sample = *context;
    __u64 index = (__u64)round + 1;
    barrier_var(index);
    if (index >= sample->frame_count || index >= MAX_FRAMES)
        return 1;
    sample->stack_id = hash_word(sample->stack_id, sample->frames[index]);
    return 0;
}
DEFINE_BURST(hash_frames, hash_frame)

static __always_inline bool send_sample(struct sample_record *sample)
{
    __u64 count = sample->frame_count;
    barrier_var(count);
    return count <= MAX_FRAMES &&
           sample_ring_send(sample, offsetof(struct sample_record, frames) + count * sizeof(__u64));
}

/* The innermost frame is left out of the id: it differs in nearly every sample of one stack. */
static __always_inline bool send_by_stack_map(struct sample_record *sample,
                                              struct sampler_counts *counts)
{
    __u32 only = 0;
    void *ids = bpf_map_lookup_elem(&stack_map, &only);
    if (!ids)
        return false;
    sample->stack_id = stack_hash_seed;
    bpf_loop(bursts_for(MAX_FRAMES), hash_frames, &sample, 0);

    /* Linux 6.1 takes no key or value from memory that a global function was given. */
    __u64 id = sample->stack_id;
    const __u32 *generation = bpf_map_lookup_elem(ids, &id);
    if (generation) {
        sample->stack = SAMPLE_KNOWN_STACK;
        if (sample->frame_count)
            sample->frame_count = 1;
    } else {
        __u64 generation_id = STACK_ID_GENERATION;
        sample->stack = SAMPLE_NEW_STACK;
        generation = bpf_map_lookup_elem(ids, &generation_id);
        if (!generation)
            return false;
    }
    sample->generation = *generation;
    /* Timed after the look-up, so that in time order too a stack comes before its id. */
    sample->header = record_header_now(RECORD_SAMPLE);
    if (!send_sample(sample))
        return false;
    if (sample->stack == SAMPLE_NEW_STACK && bpf_map_update_elem(ids, &id, generation, BPF_ANY))
        counts->spills++;
    return true;
}
