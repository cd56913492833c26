#include "analysis/call_tree.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/intern.h"
#include "base/order.h"

struct node {
    uint32_t parent, name;
    uint32_t first_child, next_sibling;
};

struct branch {
    uint32_t parent, name;
};

/* Most nodes are first children, which are found without the cache misses of a hash table. */
struct call_tree {
    struct intern *names;
    GArray *nodes, *weights; /* by node */
    struct intern *branches; /* the other children */
    GArray *branch_nodes;
};

struct call_tree *call_tree_new(void)
{
    struct call_tree *tree = g_new0(struct call_tree, 1);
    tree->names = intern_new(INTERN_ANY_SIZE);
    tree->nodes = g_array_set_size(g_array_new(false, true, sizeof(struct node)), 1);
    tree->branches = intern_new(sizeof(struct branch));
    tree->branch_nodes = array_of(uint32_t);
    tree->weights = g_array_new(false, true, sizeof(uint64_t));
    return tree;
}

void call_tree_free(struct call_tree *tree)
{
    if (!tree)
        return;
    intern_free(tree->names);
    g_array_unref(tree->nodes);
    intern_free(tree->branches);
    g_array_unref(tree->branch_nodes);
    g_array_unref(tree->weights);
    g_free(tree);
}

uint32_t call_tree_name(struct call_tree *tree, const char *text)
{
    return intern_add_sized(tree->names, text, strlen(text) + 1);
}

uint32_t call_tree_name_count(const struct call_tree *tree)
{
    return intern_count(tree->names);
}

const char *call_tree_text(const struct call_tree *tree, uint32_t name)
{
    return intern_key(tree->names, name);
}

static struct node *node_at(const struct call_tree *tree, uint32_t node)
{
    return &g_array_index(tree->nodes, struct node, node);
}

uint32_t call_tree_child(struct call_tree *tree, uint32_t parent, uint32_t name)
{
    uint32_t first = node_at(tree, parent)->first_child, number = tree->nodes->len;
    struct node node = {.parent = parent, .name = name};
    if (!first) {
        node_at(tree, parent)->first_child = number;
    } else if (node_at(tree, first)->name == name) {
        return first;
    } else {
        uint32_t branch = intern_add(tree->branches, &(struct branch){parent, name});
        if (branch <= tree->branch_nodes->len)
            return g_array_index(tree->branch_nodes, uint32_t, branch - 1);
        g_array_append_val(tree->branch_nodes, number);
        node.next_sibling = node_at(tree, first)->next_sibling;
        node_at(tree, first)->next_sibling = number;
    }
    g_array_append_val(tree->nodes, node);
    return number;
}

void call_tree_charge(struct call_tree *tree, uint32_t node, uint64_t weight)
{
    if (node >= tree->weights->len)
        g_array_set_size(tree->weights, node + 1);
    g_array_index(tree->weights, uint64_t, node) += weight;
}

uint32_t call_tree_node_count(const struct call_tree *tree)
{
    return tree->nodes->len - 1;
}

uint32_t call_tree_parent(const struct call_tree *tree, uint32_t node)
{
    return node_at(tree, node)->parent;
}

uint32_t call_tree_node_name(const struct call_tree *tree, uint32_t node)
{
    return node_at(tree, node)->name;
}

static int compare_names(const void *left, const void *right, void *tree)
{
    return strcmp(call_tree_text(tree, *(const uint32_t *)left),
                  call_tree_text(tree, *(const uint32_t *)right));
}

/* For each name, its place among them all. */
static uint32_t *rank_names(const struct call_tree *tree)
{
    uint32_t count = intern_count(tree->names);
    g_autofree uint32_t *sorted = g_new(uint32_t, count + 1);
    for (uint32_t i = 0; i < count; i++)
        sorted[i] = i + 1;
    qsort_r(sorted, count, sizeof(*sorted), compare_names, (void *)tree);
    uint32_t *ranks = g_new0(uint32_t, count + 1);
    for (uint32_t i = 0; i < count; i++)
        ranks[sorted[i]] = i;
    return ranks;
}

static int highest_first(const void *left, const void *right)
{
    return order_of(*(const uint64_t *)right, *(const uint64_t *)left);
}

/* As a rank above a node's number, the one to visit first on top. */
static void push_children(const struct call_tree *tree, const uint32_t *ranks, uint32_t parent,
                          GArray *pending)
{
    unsigned start = pending->len;
    for (uint32_t node = node_at(tree, parent)->first_child; node;
         node = node_at(tree, node)->next_sibling) {
        uint64_t entry = (uint64_t)ranks[node_at(tree, node)->name] << 32 | node;
        g_array_append_val(pending, entry);
    }
    if (pending->len > start + 1)
        qsort(&g_array_index(pending, uint64_t, start), pending->len - start, sizeof(uint64_t),
              highest_first);
}

void call_tree_walk(const struct call_tree *tree, const struct call_tree_walker *walker,
                    void *context)
{
    g_autofree uint32_t *ranks = rank_names(tree);
    g_autoptr(GArray) pending = array_of(uint64_t);
    uint32_t node = 0;
    do {
        uint32_t next = node_at(tree, node)->first_child;
        if (!next || node_at(tree, next)->next_sibling) {
            push_children(tree, ranks, node, pending);
            next = pending->len ? (uint32_t)g_array_index(pending, uint64_t, pending->len - 1) : 0;
            g_array_set_size(pending, pending->len - (next != 0));
        }
        for (; node != node_at(tree, next)->parent; node = node_at(tree, node)->parent)
            walker->leave(context, node_at(tree, node)->name);
        node = next;
        if (node)
            walker->enter(context, node_at(tree, node)->name,
                          node < tree->weights->len ? g_array_index(tree->weights, uint64_t, node)
                                                    : 0);
    } while (node);
}
