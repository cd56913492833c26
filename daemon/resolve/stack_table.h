/*
 * The stacks that the kernel's ids stand for, and the kernel's stack map itself. Each map is a
 * generation of ids, and the last one is kept until all of its samples have been seen.
 */
#pragma once

#include "kernel/programs.h"
#include "resolve/frame_tree.h"

struct stack_table;

struct stack_table *stack_table_new(const struct programs *programs, uint32_t entries,
                                    GError **error);
void stack_table_free(struct stack_table *table);

/* A stack in one of the table's trees, valid until the next review. */
struct tree_stack {
    struct frame_tree *tree;
    uint32_t node;
};

/* All but the innermost frame of a new or known stack. False if its id is not known. */
bool stack_table_callers(struct stack_table *table, const struct sample_record *sample,
                         struct tree_stack *callers);
/* For a stack that has no id. frames are innermost first. */
struct tree_stack stack_table_add(struct stack_table *table, const __u64 *frames, uint32_t count);

/* Call once all samples up to seen_until_ns are done. Returns whether the map changed its size. */
bool stack_table_review(struct stack_table *table, uint32_t least_entries, uint64_t most_bytes,
                        uint64_t seen_until_ns);

struct stack_map_usage {
    uint32_t capacity, used;
    uint64_t kernel_bytes;
};
struct stack_map_usage stack_table_usage(const struct stack_table *table);
