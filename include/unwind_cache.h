/* What the daemon teaches the kernel's stack walk: where a process has its code, and the rules. */
#pragma once

#include "compiler.h"
#include "frame.h"
#include "unwind_rule.h"

/* Tells one run of one program from every other that has had the pid. */
struct program_instance {
    __u64 process_start_ns;
    __u64 exec_count;
    __u64 stack_start;
};

/* An address in the range plus to_frame is its frame. */
struct mapped_range {
    __u64 start, end, to_frame;
};

enum {
    MAPPED_RANGES = 64
};

/* The mappings that a process's stacks have met so far. */
struct code_table {
    __u32 version; /* never reused; first, so that it is the first to be overwritten */
    __u32 count;
    struct program_instance instance;
    /* The kernel's count of the process's code pages: while it differs, the table is out of date.
     */
    __u64 code_pages;
    /* The kernel address of its perf map's inode, which the daemon holds open; or 0. */
    __u64 jit_map_inode;
    struct unwind_rule generated_rule;
    __u32 python_minor; /* of the interpreter in its ranges, if that can be read; or 0 */
    __u32 files_stay;   /* each is open already, or will be there after the process has gone */
    struct mapped_range ranges[MAPPED_RANGES];
};

enum {
    UNWIND_BLOCK_BYTES = 256,
    UNWIND_LINE_ROWS = 18,
    UNWIND_LINE_PARTS = UNWIND_BLOCK_BYTES / UNWIND_LINE_ROWS + 1,
    UNWIND_LINE_CHOICES = 2,
    UNWIND_RULES = 1 << 15,
};

/*
 * The rules of a block of code in one cache line, since a cold walk costs its cache misses. A block
 * with more rows continues in further parts. The tag is 0 while the daemon writes the line.
 */
struct unwind_line {
    __u64 tag;
    __u8 last[UNWIND_LINE_ROWS]; /* each row's last offset in the block */
    __u16 rule[UNWIND_LINE_ROWS];
};
_Static_assert(sizeof(struct unwind_line) == 64, "one cache line");

static inline __u64 unwind_line_tag(__u64 frame, __u32 part)
{
    return (frame & ~(__u64)(UNWIND_BLOCK_BYTES - 1)) | part;
}

/*
 * The slots that a line may be in. With only one, two hot lines could evict each other for ever.
 * A page's first parts are neighbours: they share a TLB entry, and evict one page, not bits of
 * many.
 */
static inline __u32 unwind_line_slot(__u64 tag, __u32 choice, __u32 slot_mask)
{
    __u64 block = tag & (UNWIND_PAGE_BYTES - UNWIND_BLOCK_BYTES);
    __u64 run = hash_word(hash_word(0, tag - block), choice);
    return (run * UNWIND_PAGE_BYTES + block) / UNWIND_BLOCK_BYTES & slot_mask;
}

enum {
    UNWIND_NOT_IN_LINE = 0,
    UNWIND_IN_LATER_PART = -1
};

/* The number of frame's rule, if line has this tag throughout. */
static inline int unwind_line_rule(const struct unwind_line *line, __u64 tag, __u64 frame)
{
    if (read_once(line->tag) != tag)
        return UNWIND_NOT_IN_LINE;
    int rule = UNWIND_IN_LATER_PART;
    arch_order_loads();
    for (int row = 0; row < UNWIND_LINE_ROWS; row++) {
        if (frame % UNWIND_BLOCK_BYTES <= line->last[row]) {
            rule = line->rule[row];
            break;
        }
    }
    arch_order_loads();
    return read_once(line->tag) == tag ? rule : UNWIND_NOT_IN_LINE;
}
