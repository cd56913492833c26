/* The ring that samples travel in. Sending does not wake the daemon, unless it is needed soon. */
#pragma once

#include "kernel.h"
#include "records.h"

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} samples SEC(".maps");

const volatile __u64 sample_ring_bytes;

static __always_inline __u64 sample_ring_used(void)
{
    return bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA);
}

/* A quarter of the ring is kept from bulk, so that it never costs another sample its place. */
static __always_inline bool sample_ring_has_spare(__u64 bytes)
{
    return sample_ring_used() + bytes <= sample_ring_bytes / 4 * 3;
}

static __always_inline bool sample_ring_send(void *record, __u64 size)
{
    return bpf_ringbuf_output(&samples, record, size, BPF_RB_NO_WAKEUP) == 0;
}

static __always_inline void wake_daemon(void)
{
    struct record_header doorbell = {.kind = RECORD_DOORBELL};
    bpf_ringbuf_output(&samples, &doorbell, sizeof(doorbell), BPF_RB_FORCE_WAKEUP);
}

static __always_inline struct record_header record_header_now(enum record_kind kind)
{
    return (struct record_header){
        .time_ns = bpf_ktime_get_ns(),
        .cpu = bpf_get_smp_processor_id(),
        .kind = kind,
    };
}
