/* Stacks of frames, sharing their outer parts. A stack is its innermost node's number; 0 is empty.
 */
#pragma once

#include <glib.h>

#include "frame.h"

struct frame_node {
    __u64 frame;
    __u64 caller;
};

struct frame_tree {
    struct intern *nodes;
    /* By node, what the namer made of it in window; 0 if nothing yet. */
    GArray *named;
    __u64 window;
};

void frame_tree_init(struct frame_tree *tree);
void frame_tree_clear(struct frame_tree *tree);
size_t frame_tree_bytes(const struct frame_tree *tree);

/* frames are innermost first. */
__u32 frame_tree_add(struct frame_tree *tree, const __u64 *frames, __u32 count);
const struct frame_node *frame_tree_node(const struct frame_tree *tree, __u32 stack);
