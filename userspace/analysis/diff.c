#include "analysis/diff.h"

#include "base/array.h"
#include "base/order.h"

struct sample {
    uint64_t time_ns, ns;
    uint32_t node;
};

struct intake {
    struct diff *diff;
    enum side side;
    const struct recording *recording;
    bool *seen;
    GArray *samples;
};

struct diff *diff_new(struct profile *profile)
{
    struct diff *diff = g_new0(struct diff, 1);
    diff->tree = call_tree_new();
    diff->names = stable_names_new();
    diff->recorded = profile;
    for (enum side side = 0; side < SIDES; side++)
        diff->sides[side] =
            (struct diff_side){.batch_samples = 1, .weights = array_of(struct diff_weight)};
    return diff;
}

void diff_free(struct diff *diff)
{
    call_tree_free(diff->tree);
    stable_names_free(diff->names);
    profile_free(diff->recorded);
    for (enum side side = 0; side < SIDES; side++)
        g_array_unref(diff->sides[side].weights);
    g_free(diff);
}

static void take_sample(void *context, const struct stack_time *time, uint32_t node)
{
    struct intake *intake = context;
    if (!intake->seen)
        intake->seen = g_new0(bool, recording_stack_count(intake->recording) + 1);
    stable_names_note(intake->diff->names, intake->side, intake->recording, time->stack,
                      intake->seen);
    g_array_append_vals(intake->samples, &(struct sample){time->start_ns, time->ns, node}, 1);
}

static int compare_times(const void *left, const void *right)
{
    return order_of(((const struct sample *)left)->time_ns,
                    ((const struct sample *)right)->time_ns);
}

static int compare_weights(const void *left, const void *right)
{
    const struct diff_weight *a = left, *b = right;
    return order_of(a->batch, b->batch) ?: order_of(a->node, b->node);
}

/* Sums those of one node and batch, from the index first on. */
static void merge_weights(GArray *weights, unsigned first)
{
    if (first == weights->len)
        return;
    struct diff_weight *all = &g_array_index(weights, struct diff_weight, 0);
    qsort(all + first, weights->len - first, sizeof(*all), compare_weights);
    unsigned last = first;
    for (unsigned i = first + 1; i < weights->len; i++) {
        if (compare_weights(&all[last], &all[i]) == 0)
            all[last].ns += all[i].ns;
        else
            all[++last] = all[i];
    }
    g_array_set_size(weights, last + 1);
}

static void make_room(struct diff_side *side, uint64_t samples)
{
    while (side->samples + samples > side->batch_samples * DIFF_BATCHES) {
        side->batch_samples *= 2;
        array_each (struct diff_weight, weight, side->weights)
            weight->batch /= 2;
        merge_weights(side->weights, 0);
    }
}

void diff_add(struct diff *diff, enum side which, const struct view *view)
{
    g_autoptr(GArray) samples = array_of(struct sample);
    struct intake intake = {diff, which, view->recording, NULL, samples};
    profile_add_each(diff->recorded, view, STACKS_CPU, take_sample, &intake);
    g_free(intake.seen);
    diff->of_some_threads |= view->selected || recording_header(view->recording)->partial;
    g_array_sort(samples, compare_times);

    struct diff_side *side = &diff->sides[which];
    make_room(side, samples->len);
    unsigned open_batch = side->weights->len;
    while (open_batch && g_array_index(side->weights, struct diff_weight, open_batch - 1).batch ==
                             side->samples / side->batch_samples)
        open_batch--;
    array_each (struct sample, sample, samples) {
        struct diff_weight weight = {sample->node, side->samples++ / side->batch_samples,
                                     sample->ns};
        g_array_append_val(side->weights, weight);
        side->total_ns += sample->ns;
    }
    merge_weights(side->weights, open_batch);
}

/* The node of the one process name that a side has, or 0. */
static uint32_t only_process(const struct diff *diff, enum side side)
{
    const struct call_tree *tree = profile_tree(diff->recorded);
    uint32_t only = 0;
    array_each (struct diff_weight, weight, diff->sides[side].weights) {
        uint32_t node = weight->node;
        while (call_tree_parent(tree, node))
            node = call_tree_parent(tree, node);
        if (only && only != node)
            return 0;
        only = node;
    }
    return only;
}

static uint32_t take_name(struct diff *diff, char *text)
{
    uint32_t name = call_tree_name(diff->tree, text);
    g_free(text);
    return name;
}

static uint32_t add_frame(struct diff *diff, uint32_t parent, uint32_t name)
{
    /* Calls within a file that is taken as a whole are one frame. */
    bool repeats =
        call_tree_node_name(diff->tree, parent) == name && *call_tree_text(diff->tree, name) == '[';
    return repeats && call_tree_parent(diff->tree, parent)
               ? parent
               : call_tree_child(diff->tree, parent, name);
}

void diff_finish(struct diff *diff)
{
    const struct call_tree *tree = profile_tree(diff->recorded);
    g_autofree uint32_t *names = g_new0(uint32_t, call_tree_name_count(tree) + 1);
    g_autofree uint32_t *nodes = g_new0(uint32_t, call_tree_node_count(tree) + 1);
    /* If each side is one program, they are the same one, whatever they are called. */
    uint32_t program = only_process(diff, SIDE_BASE) ? only_process(diff, SIDE_CURRENT) : 0;
    for (uint32_t node = 1; node <= call_tree_node_count(tree); node++) {
        uint32_t parent = call_tree_parent(tree, node);
        uint32_t name = call_tree_node_name(tree, !parent && program ? program : node);
        const char *text = call_tree_text(tree, name);
        if (parent && !names[name])
            names[name] = take_name(diff, stable_frame_name(diff->names, text));
        nodes[node] =
            parent ? add_frame(diff, nodes[parent], names[name])
                   : call_tree_child(diff->tree, 0,
                                     take_name(diff, stable_program_name(diff->names, text)));
    }
    for (enum side side = 0; side < SIDES; side++) {
        array_each (struct diff_weight, weight, diff->sides[side].weights)
            weight->node = nodes[weight->node];
        merge_weights(diff->sides[side].weights, 0);
    }
}

uint64_t *diff_own_ns(const struct diff *diff, enum side side)
{
    uint64_t *own_ns = g_new0(uint64_t, call_tree_node_count(diff->tree) + 1);
    array_each (struct diff_weight, weight, diff->sides[side].weights)
        own_ns[weight->node] += weight->ns;
    return own_ns;
}

double diff_rate(const struct diff_side *side, uint64_t ns)
{
    return (double)ns / (double)MAX(side->covered_ns, 1);
}
