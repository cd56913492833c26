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
    bool offcpu;  /* whether blocked stacks were taken */
    bool partial; /* it is a copy of some threads only */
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
    int32_t priority; /* the kernel's: 120 at nice 0, and below 100 for real time */
    bool bystander;   /* a partial recording has it only for what it did to the others */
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
    /* Add this to an offset for the address that the file's symbols go by. */
    bool has_shift;
    uint64_t shift;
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
    REC_HOLDER_IDLE,    /* nobody: the CPU was waking up */
    REC_HOLDER_OUTSIDE, /* a task outside profd's scope */
    REC_HOLDER_OTHERS,  /* more threads than are listed, or unknown ones */
    REC_HOLDER_QUOTA,   /* whoever it was, the waiting thread's cgroup had used up its CPU quota */
    /* Where there are too many to list: further threads of this thread's process, or cgroup. */
    REC_HOLDER_PROCESS,
    REC_HOLDER_CGROUP,
    REC_HOLDER_NAMESAKES, /* or of the processes in its cgroup that have its process's name */
    REC_HOLDER_KINDS,
};

static inline bool rec_holder_has_thread(enum rec_holder_kind kind)
{
    return kind == REC_HOLDER_THREAD || kind >= REC_HOLDER_PROCESS;
}

enum rec_state {
    REC_UNKNOWN,
    REC_RUNNING,
    REC_WAITING,
    REC_SLEEPING,
    REC_UNINTERRUPTIBLE, /* as ps shows it: D */
    REC_EXITED,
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
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order of the format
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
    uint64_t uninterruptible_ns; /* a part of blocked_ns */
    /*
     * Whom it waited behind, longest first. They add up to wait_ns, except under a CPU quota: there
     * a wait's holders may all come with the span in which it ends.
     */
    const struct rec_holder *holders;
    uint32_t holder_count;
    uint32_t quota_us, quota_period_us; /* of the quota among its holders; 0 if unknown */
    /* What it was doing at end_ns, and since when; 0 if since before profd could see. */
    enum rec_state state;
    uint64_t state_since_ns;
};

/* One run-queue wait: the long ones and the longest of each activity, up to 4,000 a second. */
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

enum rec_waker {
    REC_WAKER_UNKNOWN,
    REC_WAKER_THREAD,
    REC_WAKER_TIMER,
    REC_WAKER_INTERRUPT,
    REC_WAKER_OUTSIDE, /* a task outside profd's scope */
};

/*
 * Where a thread was blocked. The activities say for how long in all. Of that, the blocks without a
 * weight each account for their own time, from from_ns to end_ns; the rest of it went to briefer
 * blocks, of which those with a weight are a sample, each standing for that much time.
 *
 * A long block can be written several times, each from where the last left off: as ongoing whenever
 * a window ends or a query comes, and last when it is over.
 */
struct rec_block {
    uint32_t thread;
    uint32_t stack; /* 0: missed */
    bool truncated;
    bool uninterruptible;
    bool ongoing;
    uint64_t start_ns; /* 0 if it was before profd could see */
    uint64_t from_ns, end_ns;
    uint64_t weight_ns;
    /* Who ended it, if it has no weight. A timer or an interrupt has a stack but no thread. */
    enum rec_waker waker;
    uint32_t waker_thread, waker_stack;
    bool waker_truncated;
};

/* Time in a span for which a hypervisor kept a CPU from running. */
struct rec_steal {
    uint32_t cpu;
    uint64_t start_ns, end_ns;
    uint64_t ns;
};

enum rec_event_kind {
    REC_EVENT_SWITCH,  /* to thread, from whoever had the CPU */
    REC_EVENT_WAKING,  /* thread, by whoever has the CPU or by an interrupt */
    REC_EVENT_NEW,     /* thread is runnable for the first time, on target_cpu */
    REC_EVENT_MIGRATE, /* thread, to target_cpu */
    REC_EVENT_CURRENT, /* thread has the CPU, though no switch said so; this may repeat what is
                          known */
    REC_EVENT_GAP,     /* events are lost: who has the CPU is unknown until a switch or a current */
};

/*
 * Scheduler events are in time order, at a resolution of 64 ns. One thread can appear under several
 * definitions, so compare tid and start_ns.
 */
struct rec_event {
    uint64_t time_ns;
    uint32_t cpu;
    enum rec_event_kind kind;
    uint32_t thread;        /* 0: idle, or outside */
    bool outside;           /* a task outside profd's scope */
    enum rec_state left_in; /* of a switch: the state of the thread that had the CPU */
    uint32_t target_cpu;
};

/* A time of which every scheduler event is kept. Most recordings have none. */
struct rec_traced {
    uint64_t start_ns, end_ns;
};
