/* Weighted stacks, merged by the names of their frames. Node 0 is the root, and has no name. */
#pragma once

#include <stdint.h>

struct call_tree;

struct call_tree *call_tree_new(void);
void call_tree_free(struct call_tree *tree);

/* Names are numbered from 1. A text is valid until the next name is added. */
uint32_t call_tree_name(struct call_tree *tree, const char *text);
uint32_t call_tree_name_count(const struct call_tree *tree);
const char *call_tree_text(const struct call_tree *tree, uint32_t name);

/* The node for a frame of this name called from parent, which is added if it is new. */
uint32_t call_tree_child(struct call_tree *tree, uint32_t parent, uint32_t name);
/* Adds to the weight of the stack that ends in node. */
void call_tree_charge(struct call_tree *tree, uint32_t node, uint64_t weight);

/* Nodes are numbered from 1, and a parent has a lower number than its children. */
uint32_t call_tree_node_count(const struct call_tree *tree);
uint32_t call_tree_parent(const struct call_tree *tree, uint32_t node);
uint32_t call_tree_node_name(const struct call_tree *tree, uint32_t node);

struct call_tree_walker {
    void (*enter)(void *context, uint32_t name, uint64_t own_weight);
    void (*leave)(void *context, uint32_t name);
};

/* Depth first, without the root, and with siblings in the byte order of their names. */
void call_tree_walk(const struct call_tree *tree, const struct call_tree_walker *walker,
                    void *context);
