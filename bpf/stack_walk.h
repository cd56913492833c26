/* Walks the current thread's user stack as far as the daemon has taught it to. */
#pragma once

#include "bursts.h"
#include "kernel.h"
#include "python.h"
#include "records.h"
#include "unwind_generated.h"
#include "unwind_step.h"

const volatile __u32 unwind_slot_mask;

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __type(key, __u32);
    __type(value, struct code_table);
} code_tables SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct unwind_line);
} unwind_lines SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, UNWIND_RULES);
    __type(key, __u32);
    __type(value, struct unwind_rule);
} unwind_rules SEC(".maps");

/* Aligned, so that a window never crosses into a page that may be missing. */
enum {
    STACK_WINDOW_BYTES = 1024,
    NO_WINDOW = 1
};

/* It is all in a map value: the verifier would follow a counter on the stack round every loop. */
struct walk {
    struct unwind_frame frame;
    struct mapped_range range; /* the previous frame's */
    struct unwind_rule generated_rule;
    __u64 frame_limit;
    __u64 can_wait; /* it stopped only for want of a page's rules, which can be read later too */
    __u64 window_address;
    __u64 window[STACK_WINDOW_BYTES / sizeof(__u64)];
    struct sample_record sample;
    struct python_walk python;
};

static inline bool unwind_read(void *stack, __u64 address, __u64 *value)
{
    struct walk *walk = stack;
    __u64 window = address & ~(__u64)(STACK_WINDOW_BYTES - 1);
    if (address % sizeof(__u64))
        return false;
    if (window != walk->window_address) {
        walk->window_address = NO_WINDOW;
        if (bpf_probe_read_user(walk->window, STACK_WINDOW_BYTES, (const void *)window))
            return false;
        walk->window_address = window;
    }
    *value = walk->window[address % STACK_WINDOW_BYTES / sizeof(__u64)];
    return true;
}

static __always_inline bool push_frame(struct walk *walk, __u64 frame)
{
    struct sample_record *sample = &walk->sample;
    /* Read anew: Linux 6.12 loses the bounds of a register that a sum was made from. */
    __u64 count = read_once(sample->frame_count);
    barrier_var(count);
    if (count >= walk->frame_limit || count >= MAX_FRAMES) {
        sample->end = UNWIND_CUT_TOO_DEEP;
        return false;
    }
    sample->frames[count] = frame;
    sample->frame_count = count + 1;
    return true;
}

static __always_inline int find_rule_in_part(__u64 frame, __u32 part)
{
    __u64 tag = unwind_line_tag(frame, part);
    int rule = UNWIND_NOT_IN_LINE;
    for (__u32 choice = 0; choice < UNWIND_LINE_CHOICES && rule == UNWIND_NOT_IN_LINE; choice++) {
        __u32 slot = unwind_line_slot(tag, choice, unwind_slot_mask);
        const struct unwind_line *line = bpf_map_lookup_elem(&unwind_lines, &slot);
        if (line)
            rule = unwind_line_rule(line, tag, frame);
    }
    return rule;
}

/* The functions below are global, so that the verifier goes through each once. */

__noinline int find_mapped_range(struct walk *walk, const struct code_table *table)
{
    if (!walk || !table)
        return false;
    for (__u32 i = 0; i < MAPPED_RANGES && i < table->count; i++) {
        const struct mapped_range *range = &table->ranges[i];
        if (walk->frame.pc >= range->start && walk->frame.pc < range->end) {
            walk->range = *range;
            return true;
        }
    }
    return false;
}

__noinline int find_rule_in_later_part(__u64 frame, __u32 part)
{
    return find_rule_in_part(frame, part);
}

__noinline int find_generated_rule(struct walk *walk, const struct code_table *table)
{
    if (!walk || !table)
        return 0;
    walk->generated_rule = table->generated_rule;
    __u64 code = 0;
    if (walk->sample.frame_count + MAX_USER_FRAMES == walk->frame_limit &&
        !bpf_probe_read_user(&code, sizeof(code), (const void *)walk->frame.pc))
        unwind_adapt_to_leaf(&walk->generated_rule, code);
    return 0;
}

/* Returns whether there may be more. The first to join can take the native frame's place. */
__noinline int join_python_frame(struct walk *walk, __u64 low, __u64 high, bool replaces)
{
    if (!walk)
        return false;
    struct python_stack *python = &walk->python.stack;
    struct sample_record *sample = &walk->sample;
    __u64 frame = python_stack_take(python, low, high);
    if (!frame)
        return false;
    sample->frame_count -= replaces && !python->just_joined;
    python->just_joined = true;
    if (push_frame(walk, frame) && !python_stack_ends_cut(python))
        return true;
    sample->end = UNWIND_CUT_TOO_DEEP;
    return false;
}

struct join_loop {
    struct walk *walk;
    __u64 low, high, replaces;
};

static long join_round(__u32 round, struct join_loop *loop)
{
    (void)round;
    return !join_python_frame(loop->walk, loop->low, loop->high, loop->replaces);
}

/* After a step from the native frame at low. The frames beyond a cut are still its callers. */
__noinline int join_python_frames(struct walk *walk, __u64 low, bool by_rule)
{
    if (!walk)
        return 0;
    struct join_loop loop = {walk, low, walk->frame.reg[ARCH_SP], by_rule};
    if (walk->sample.end > UNWIND_WHOLE)
        loop = (struct join_loop){walk, 0, ~0ULL, false};
    walk->python.stack.just_joined = false;
    bpf_loop(PYTHON_STACK_WORDS, join_round, &loop, 0);
    return 0;
}

/*
 * Returns whether to go on. If it stops with the sample's end not set, it has more to learn.
 * The first look-up and the step are inlined, since a call can cost as much as they do.
 */
__noinline int walk_one_frame(struct walk *walk, const struct code_table *table)
{
    if (!walk)
        return false;
    struct sample_record *sample = &walk->sample;
    __u64 pc = walk->frame.pc;
    if ((pc < walk->range.start || pc >= walk->range.end) && !find_mapped_range(walk, table))
        return false;

    __u64 frame = pc + walk->range.to_frame;
    const struct unwind_rule *rule = &walk->generated_rule;
    if (frame_kind(frame) == FRAME_FILE) {
        int number = find_rule_in_part(frame, 0);
        for (__u32 part = 1; part < UNWIND_LINE_PARTS && number == UNWIND_IN_LATER_PART; part++)
            number = find_rule_in_later_part(frame, part);
        rule = bpf_map_lookup_elem(&unwind_rules, &number);
        if (!rule || rule->kind == UNWIND_UNLEARNED) {
            walk->can_wait = table && table->files_stay;
            return false;
        }
    } else {
        find_generated_rule(walk, table);
    }
    bool is_leaf = (__u64)sample->frame_count + MAX_USER_FRAMES == walk->frame_limit;
    if (!python_stack_hides(&walk->python.stack, frame) &&
        !push_frame(walk, frame + unwind_naming_offset(rule, is_leaf)))
        return false;
    __u64 sp = walk->frame.reg[ARCH_SP];
    sample->end = unwind_step(&walk->frame, rule, walk);
    if (walk->python.stack.count)
        join_python_frames(walk, sp,
                           frame_kind(frame) == FRAME_FILE && rule->kind != UNWIND_NO_RULES);
    return sample->end == UNWIND_GOES_ON;
}

struct walk_loop {
    struct walk *walk;
    const struct code_table *table;
};

static long walk_round(__u32 round, struct walk_loop *loop)
{
    (void)round;
    return walk_one_frame(loop->walk, loop->table) ? 0 : 1;
}
DEFINE_BURST(walk_burst, walk_round)

/* Appends to the sample's frames. False if the daemon replaced the table meanwhile. */
static __always_inline bool walk_user_stack(struct walk *walk)
{
    struct sample_record *sample = &walk->sample;
    __u32 pid = sample->task.pid;
    const struct code_table *table = bpf_map_lookup_elem(&code_tables, &pid);
    if (!table)
        return true;
    __u32 version = read_once(table->version);
    arch_order_loads();
    if (table->instance.process_start_ns != sample->instance.process_start_ns ||
        table->instance.exec_count != sample->instance.exec_count)
        return true;
    const struct inode *jit_map = (const struct inode *)table->jit_map_inode;
    if (jit_map) {
        sample->jit_map_bytes = BPF_CORE_READ(jit_map, i_size);
        sample->jit_table_version = version;
    }
    if (table->code_pages != sample->code_pages)
        return true;

    if (table->python_minor)
        python_walk_as(&walk->python, table->python_minor);
    walk->range.end = 0;
    walk->window_address = NO_WINDOW;
    walk->frame_limit = sample->frame_count + MAX_USER_FRAMES;
    struct walk_loop loop = {walk, table};
    bpf_loop(bursts_for(MAX_USER_FRAMES + 1), walk_burst, &loop, 0);
    arch_order_loads();
    if (read_once(table->version) != version)
        return false;
    sample->table_version = version;
    return true;
}

__u64 found_inode;

/* The daemon runs this on one of its own descriptors, for a code table's jit_map_inode. */
SEC("raw_tp")
int find_inode(const __u64 *descriptor)
{
    const struct task_struct *task = bpf_get_current_task_btf();
    struct file *file = NULL;
    bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(task, files, fdt, fd) + *descriptor);
    found_inode = (__u64)BPF_CORE_READ(file, f_inode);
    return 0;
}
