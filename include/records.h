/* What the kernel programs send through the sample ring, and what they count. */
#pragma once

#include "frame.h"
#include "unwind_cache.h"
#include "unwind_frame.h"

enum {
    TASK_NAME_BYTES = 16
};

/* Numbers are those of profd's PID namespace. */
struct task_info {
    __u64 start_ns, process_start_ns;
    __u64 cgroup_id;
    __u32 pid, tid, parent_pid;
    __s32 priority;
    __u32 cpu_group; /* threads with the same one share a CPU quota */
    __u32 unused;
    char name[TASK_NAME_BYTES], process_name[TASK_NAME_BYTES];
};
_Static_assert(sizeof(struct task_info) % sizeof(__u64) == 0, "travels as whole words");

enum record_kind {
    RECORD_SAMPLE,
    /* A walk that the kernel could not finish: these come first, with their sample's header. */
    RECORD_REGISTERS,
    RECORD_STACK_PAGE,
    RECORD_PYTHON_STACK,
    RECORD_PYTHON_CODE,
    RECORD_CGROUP,
    RECORD_MODULES_CHANGED,
    RECORD_DOORBELL, /* only there to wake the daemon */
    RECORD_KERNEL_KINDS,
};

struct record_header {
    __u64 time_ns;
    __u32 cpu;
    __u32 kind;
};

enum sample_stack {
    SAMPLE_NEW_STACK,   /* all frames, of which stack_id stands for all but the first from now on */
    SAMPLE_KNOWN_STACK, /* the first frame, and stack_id */
    SAMPLE_PART_STACK,  /* the frames up to where the daemon takes over */
};

enum sample_purpose {
    SAMPLE_CPU,
    SAMPLE_EXTRA,   /* the same, by the second clock */
    SAMPLE_BLOCKED, /* where the thread was from blocked_ns to woken_ns */
    SAMPLE_WAKER,   /* where it, or an interrupt, ended woken_tid's block at woken_ns */
};

struct sample_record {
    struct record_header header;
    struct task_info task;
    struct program_instance instance;
    __u64 code_pages;
    __u64 user_pc;           /* 0 if the thread has no user stack */
    __s64 jit_map_bytes;     /* the size of the process's perf map */
    __u32 jit_table_version; /* of the code table that led to that file; 0 if none did */
    /* Enough to find the process's files after it has gone. */
    __u32 mount_namespace, inner_pid, uid;
    __u64 stack_id;
    __u32 generation;    /* of the stack map that holds stack_id */
    __u32 table_version; /* of the code table that the walk used; 0 if none */
    __u64 weight_ns;
    __u64 blocked_ns, woken_ns;
    __u32 woken_tid;
    __u8 purpose; /* enum sample_purpose */
    __u8 uninterruptible;
    __u16 frame_count;
    __u8 stack; /* enum sample_stack */
    __u8 end;   /* enum unwind_end */
    /* Innermost first. Only frame_count of them are sent. */
    __u64 frames[MAX_FRAMES];
};

/* What the task iterator gives of a blocked thread. The start of a sample_record follows. */
struct sleeper {
    __u64 switches; /* while this stays the same, the thread has not run */
    struct unwind_frame frame;
    __u64 first_page, pages;
    __u64 thread_pointer;
};

enum {
    SLEEPER_SAMPLE_BYTES =
        __builtin_offsetof(struct sample_record, frames) + MAX_KERNEL_FRAMES * sizeof(__u64),
};

struct registers_record {
    struct record_header header;
    struct unwind_frame frame;
    __u64 code; /* the bytes at its pc */
};

enum {
    STACK_PAGE_BYTES = 4096,
    STACK_COPY_PAGES = 128
};

struct stack_page_record {
    struct record_header header;
    __u64 address;
    __u64 words[STACK_PAGE_BYTES / sizeof(__u64)];
};

enum {
    CGROUP_KEY_BYTES = 256,
    CGROUP_PATH_BYTES = 4096,
    CGROUP_NAME_BYTES = 256
};

/* A path with a slash at its end, so that the longest matching prefix is the deepest rule. */
struct cgroup_key {
    __u32 prefix_bits;
    char path[CGROUP_KEY_BYTES];
};

/* Sent when a cgroup is first seen, up to the path's NUL. From prefix_bits on it is a cgroup_key.
 */
struct cgroup_record {
    struct record_header header;
    __u64 id;
    __u32 prefix_bits;
    char path[CGROUP_PATH_BYTES + CGROUP_NAME_BYTES];
};

/* The stack map holds its own generation under this id. */
enum {
    STACK_ID_GENERATION = 0
};

/* One CPU's, which only it writes. */
struct sampler_counts {
    __u64 idle, outside, ring_full, skipped, spills, extra_lost, blocked_lost;
    __u64 last_busy_tick_ns, last_period_ns, last_doorbell_ns, waiting_copies;
    __u64 probing;
    __u64 shed, thinned_ticks[2]; /* of the regular clock, and the extra one */
    __u64 hotplugs, hotplug_ns;   /* how often it came or went, and when it last did */
    __s64 threads_with_state;     /* those that began here, less those that ended here */
    __u64 unused[6];
};
_Static_assert(sizeof(struct sampler_counts) % 64 == 0, "CPUs share no cache line");
