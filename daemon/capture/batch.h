/* All that happened in a stretch of time, on its way from the capture to the resolver. */
#pragma once

#include "base/clock.h"
#include "sched/digest.h"

/* A sample can wait in the ring behind one that another CPU is still writing. */
#define STRAGGLER_NS (20 * NS_PER_MS)

/* What the capture makes of perf's records. They follow on from enum record_kind. */
enum {
    RECORD_MAPPING = RECORD_KERNEL_KINDS,
    RECORD_FORK,
    RECORD_EXEC,
    RECORD_LEADER_EXIT,
    RECORD_MAPPINGS_LOST,
    RECORD_KERNEL_CODE,
};

struct process_record {
    struct record_header header;
    uint32_t pid, parent_pid;
};

struct mapping_record {
    struct record_header header;
    uint64_t start, size, offset, device, inode;
    uint64_t pid;
    char path[];
};

struct loss_record {
    struct record_header header;
    uint64_t until_ns;
};

struct kernel_code_record {
    struct record_header header;
    uint64_t address;
    uint64_t size; /* 0 when the code goes */
    char name[];
};

/* These hold for the whole of a window. */
struct window_settings {
    int64_t realtime_offset_ns, boottime_offset_ns;
    uint32_t hz;
    bool sched, offcpu;
};

/* Each also does what those before it do. */
enum batch_end {
    BATCH_GOES_ON,
    BATCH_FLUSH,
    BATCH_END_WINDOW,
    BATCH_STOP
};

struct batch {
    GByteArray *bytes;
    GArray *entries; /* struct batch_entry */
    struct sched_digest *digest;
    struct health health; /* what the kernel and the capture counted */
    uint64_t until_ns;
    enum batch_end end;
    uint64_t sync_ticket;
    struct window_settings settings;
    uint64_t trigger_wait_ns; /* 0: off */
    uint32_t least_stack_map_entries;
    uint64_t spare_bytes;
    uint32_t shed; /* a set of enum shed_step */
};

struct batch_entry {
    uint64_t time_ns;
    uint32_t cpu;
    uint32_t offset, size;
};

struct batch *batch_new(void);
void batch_free(struct batch *batch);
size_t batch_bytes(const struct batch *batch);

/* Copies a record, which starts with its header, and the text that it ends in, if any. */
void batch_add(struct batch *batch, const void *record, size_t size, const char *text);
/* Moves the records later than until_ns to a new batch, and copies whose sample is to come. */
struct batch *batch_split(struct batch *batch, uint64_t until_ns);
/* By time. A CPU's records of the same time stay together and in order. */
void batch_sort(struct batch *batch);

static inline const void *batch_record(const struct batch *batch, const struct batch_entry *entry)
{
    return batch->bytes->data + entry->offset;
}
