/* What each CPU counts, in memory that the daemon reads. */
#pragma once

#include "kernel.h"
#include "records.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct sampler_counts);
} sampler_counts SEC(".maps");

static __always_inline struct sampler_counts *own_counts(void)
{
    __u32 cpu = bpf_get_smp_processor_id();
    return bpf_map_lookup_elem(&sampler_counts, &cpu);
}
