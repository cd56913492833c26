#include "analysis/call_tree.h"

#include <stdlib.h>
#include <string.h>

#include "base/intern.h"

struct node {
    uint32_t parent, name;
};

struct call_tree {
    struct intern *names, *nodes;
    GArray *weights; /* by node */
};

struct call_tree *call_tree_new(void)
{
    struct call_tree *tree = g_new0(struct call_tree, 1);
    tree->names = intern_new(INTERN_ANY_SIZE);
    tree->nodes = intern_new(sizeof(struct node));
    tree->weights = g_array_new(false, true, sizeof(uint64_t));
    return tree;
}

void call_tree_free(struct call_tree *tree)
{
    if (!tree)
        return;
    intern_free(tree->names);
    intern_free(tree->nodes);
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

uint32_t call_tree_child(struct call_tree *tree, uint32_t parent, uint32_t name)
{
    return intern_add(tree->nodes, &(struct node){parent, name});
}

void call_tree_charge(struct call_tree *tree, uint32_t node, uint64_t weight)
{
    if (node >= tree->weights->len)
        g_array_set_size(tree->weights, node + 1);
    g_array_index(tree->weights, uint64_t, node) += weight;
}

static const struct node *node_at(const struct call_tree *tree, uint32_t node)
{
    return intern_key(tree->nodes, node);
}

uint32_t call_tree_node_count(const struct call_tree *tree)
{
    return intern_count(tree->nodes);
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

/* Only names are sorted: the nodes are listed by name, then dealt to their parents, last first. */
static void link_children(const struct call_tree *tree, uint32_t *first_child, uint32_t *next)
{
    uint32_t name_count = intern_count(tree->names);
    g_autofree uint32_t *first_named = g_new0(uint32_t, name_count + 1);
    for (uint32_t node = intern_count(tree->nodes); node; node--) {
        uint32_t name = node_at(tree, node)->name;
        next[node] = first_named[name];
        first_named[name] = node;
    }

    g_autofree uint32_t *sorted = g_new(uint32_t, name_count + 1);
    for (uint32_t i = 0; i < name_count; i++)
        sorted[i] = i + 1;
    qsort_r(sorted, name_count, sizeof(*sorted), compare_names, (void *)tree);

    while (name_count--) {
        for (uint32_t node = first_named[sorted[name_count]], namesake; node; node = namesake) {
            uint32_t parent = node_at(tree, node)->parent;
            namesake = next[node];
            next[node] = first_child[parent];
            first_child[parent] = node;
        }
    }
}

void call_tree_walk(const struct call_tree *tree, const struct call_tree_walker *walker,
                    void *context)
{
    g_autofree uint32_t *first_child = g_new0(uint32_t, intern_count(tree->nodes) + 1);
    g_autofree uint32_t *next = g_new0(uint32_t, intern_count(tree->nodes) + 1);
    link_children(tree, first_child, next);

    for (uint32_t node = first_child[0]; node;) {
        walker->enter(context, node_at(tree, node)->name,
                      node < tree->weights->len ? g_array_index(tree->weights, uint64_t, node) : 0);
        uint32_t following = first_child[node];
        for (; node && !following; node = node_at(tree, node)->parent) {
            walker->leave(context, node_at(tree, node)->name);
            following = next[node];
        }
        node = following;
    }
}
