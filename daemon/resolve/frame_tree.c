#include "resolve/frame_tree.h"

#include "base/intern.h"

void frame_tree_init(struct frame_tree *tree)
{
    *tree = (struct frame_tree){
        .nodes = intern_new(sizeof(struct frame_node)),
        .named = g_array_new(false, true, sizeof(uint32_t)),
    };
}

void frame_tree_clear(struct frame_tree *tree)
{
    intern_free(tree->nodes);
    g_array_unref(tree->named);
}

size_t frame_tree_bytes(const struct frame_tree *tree)
{
    return intern_memory_bytes(tree->nodes) + tree->named->len * sizeof(uint32_t);
}

__u32 frame_tree_add(struct frame_tree *tree, const __u64 *frames, __u32 count)
{
    uint32_t stack = 0;
    while (count)
        stack = intern_add(tree->nodes, &(struct frame_node){frames[--count], stack});
    return stack;
}

const struct frame_node *frame_tree_node(const struct frame_tree *tree, __u32 stack)
{
    return intern_key(tree->nodes, stack);
}
