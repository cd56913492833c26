/*
 * What a recording holds; docs/recording-format.md has the bytes.
 *
 * Definitions are numbered from 1 within their recording; 0 is "none". Strings are arbitrary bytes,
 * and NULL where unknown. Times are nanoseconds on the host's CLOCK_MONOTONIC.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "recording/health.h"
#include "symbols/source_frame.h"

/* The writer fits strings, frames and holders to these. To a reader, any excess is damage. */
enum {
    REC_STRING_MAX = 16384, /* bytes */
    REC_FRAMES_MAX = 256,   /* in a location */
    REC_DEPTH_MAX = 4096,   /* locations in a stack */
    REC_HOLDERS_MAX = 1024, /* in a wait */
    REC_CPUS_MAX = 65536,
};
/* Bounds times, durations and clock offsets, so that adding two cannot overflow an int64_t. */
#define REC_NS_MAX ((UINT64_C(1) << 62) - 1)

struct rec_cpu {
    uint32_t cpu, core, package, node;
};

struct rec_header {
    const char *host, *boot_id, *kernel, *architecture;
    uint64_t start_ns;
    /* Add these to a time for the wall clock, and for CLOCK_BOOTTIME. */
    int64_t realtime_offset_ns, boottime_offset_ns;
    uint32_t hz; /* the configured rate; it does not change within a recording */
    bool sched;  /* whether the scheduler was traced */
    const struct rec_cpu *cpus;
    uint32_t cpu_count;
};

struct rec_cgroup {
    const char *path, *unit, *container_id, *container_name, *pod_uid, *pod_name, *pod_namespace;
};

/*
 * A thread as it was at some time. A new name, program or cgroup makes a new definition. On one
 * boot, pid and process_start_ns identify a process, and tid and start_ns a thread.
 */
struct rec_thread {
    uint32_t pid, tid, parent_pid;
    uint32_t cgroup;
    uint64_t process_start_ns, start_ns;
    const char *process_name, *name;
};

enum rec_code {
    REC_NATIVE,
    REC_KERNEL,
    REC_JIT,
    REC_INTERPRETED
};

struct rec_module {
    enum rec_code code;
    const char *path;
    const char *build_id; /* hexadecimal */
};

struct rec_location {
    uint32_t module;
    /* In a native file: of the instruction, and of its function (the same if that is unknown). */
    uint64_t offset, function_offset;
    /* Outermost first, the others inlined into it; none if the code has no name. */
    const struct source_frame *frames;
    uint32_t frame_count;
};

/* A stack is its innermost location on top of its caller's stack. */
struct rec_stack {
    uint32_t caller, location;
};

struct rec_sample {
    uint64_t time_ns;
    uint32_t weight_ns; /* the CPU time that it stands for */
    uint32_t thread, cpu;
    uint32_t stack; /* 0: missed */
    bool truncated; /* the stack does not reach the thread's entry point */
};

/* Who had a CPU while another thread waited for it. */
enum rec_holder_kind {
    REC_HOLDER_THREAD,
    REC_HOLDER_IDLE,    /* nobody: the CPU was waking up, or the thread was not allowed to run */
    REC_HOLDER_OUTSIDE, /* a task outside profd's scope */
    REC_HOLDER_OTHERS,  /* more threads than are listed, or unknown ones */
};

struct rec_holder {
    enum rec_holder_kind kind;
    uint32_t thread;
    uint64_t ns;
};

struct rec_bucket {
    uint32_t bucket, count; /* see wait_histogram.h */
};

/*
 * A thread's time from start_ns to end_ns, which the four durations add up to. The span is a second
 * at most, unless the thread spent all of it in one state.
 */
struct rec_activity {
    uint32_t thread;
    uint64_t start_ns, end_ns;
    uint64_t run_ns, wait_ns, blocked_ns;
    uint64_t unknown_ns; /* events were lost */
    uint32_t switches, preemptions, migrations;
    /* The run-queue waits that ended in the span. */
    uint64_t longest_wait_ns;
    const struct rec_bucket *buckets;
    uint32_t bucket_count;
};

/* One run-queue wait: each long one, and the longest of each activity. */
struct rec_wait {
    uint32_t thread, cpu;
    uint64_t start_ns, end_ns;
    const struct rec_holder *holders; /* longest first; they add up to the wait */
    uint32_t holder_count;
};

/* A CPU's time from start_ns to end_ns, which the four durations add up to. */
struct rec_cpu_activity {
    uint32_t cpu;
    uint64_t start_ns, end_ns;
    uint64_t busy_ns, outside_ns, idle_ns, unknown_ns;
    uint32_t switches;
};

/* A time in which a CPU's scheduler events were lost. */
struct rec_gap {
    uint32_t cpu;
    uint64_t start_ns, end_ns;
};

/* Something that the reader of a process's stacks should know, such as why they lack names. */
struct rec_remark {
    uint32_t thread; /* any thread of the process */
    const char *text;
};
