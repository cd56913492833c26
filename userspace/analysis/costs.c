#include "analysis/costs.h"

#include <string.h>

#include "base/array.h"
#include "base/order.h"
#include "base/text.h"

struct walk {
    const struct profile *profile;
    struct function {
        uint64_t self_ns, total_ns;
        uint32_t active; /* how often it is on the stack */
        uint32_t group;  /* the one that self_ns is of */
    } * functions;       /* by name */
    uint64_t passed_ns;
    uint32_t depth;
    GArray *costs;
};

static char *spell(const char *bytes, bool may_be_leaf G_GNUC_UNUSED)
{
    return text_printable(bytes);
}

struct profile *costs_profile_new(enum stack_kind kind, enum grouping grouping)
{
    return profile_new(&(struct profile_shape){
        .kind = kind, .grouping = grouping, .functions_only = true, .spell = spell});
}

static int compare_total(const void *left, const void *right)
{
    const struct cost *a = left, *b = right;
    return order_of(b->total_ns, a->total_ns) ?: strcmp(a->name, b->name);
}

static int compare_self(const void *left, const void *right)
{
    const struct cost *a = left, *b = right;
    return order_of(b->self_ns, a->self_ns) ?: compare_total(a, b);
}

/* A function's total is the weight that the walk passes while it is on the stack. */
static void enter_function(void *context, uint32_t name, uint64_t own_ns)
{
    struct walk *walk = context;
    struct function *function = &walk->functions[name];
    if (function->active++ == 0)
        function->total_ns -= walk->passed_ns;
    function->self_ns += own_ns;
    walk->passed_ns += own_ns;
}

static void leave_function(void *context, uint32_t name)
{
    struct walk *walk = context;
    if (--walk->functions[name].active == 0)
        walk->functions[name].total_ns += walk->passed_ns;
}

static GArray *list_costs(const struct call_tree *tree, const struct function *functions,
                          const char *name_0, bool sort_by_total)
{
    GArray *costs = array_of(struct cost);
    for (uint32_t name = 0; name <= call_tree_name_count(tree); name++) {
        struct cost cost = {.name = name ? call_tree_text(tree, name) : name_0,
                            .total_ns = functions[name].total_ns,
                            .self_ns = functions[name].self_ns};
        if (cost.total_ns)
            g_array_append_val(costs, cost);
    }
    g_array_sort(costs, sort_by_total ? compare_total : compare_self);
    return costs;
}

GArray *costs_of_functions(const struct profile *profile, bool sort_by_total)
{
    static const struct call_tree_walker walker = {enter_function, leave_function};
    const struct call_tree *tree = profile_tree(profile);
    g_autofree struct function *functions = g_new0(struct function, call_tree_name_count(tree) + 1);
    call_tree_walk(tree, &walker, &(struct walk){.functions = functions});

    return list_costs(tree, functions, NULL, sort_by_total);
}

/* Calls are costed like functions, each under the name of its other end. 0 stands for none. */
struct call_walk {
    struct walk walk;
    uint32_t function;
    bool callers;
    GArray *stack; /* names, on top of a 0 */
};

/* Whether the call on top of the stack is one of those wanted. */
static bool other_end(const struct call_walk *calls, uint32_t *name)
{
    const uint32_t *callee = &g_array_index(calls->stack, uint32_t, calls->stack->len - 1);
    *name = calls->callers ? callee[-1] : callee[0];
    return (calls->callers ? callee[0] : callee[-1]) == calls->function;
}

static void enter_call(void *context, uint32_t name, uint64_t own_ns)
{
    struct call_walk *calls = context;
    g_array_append_val(calls->stack, name);
    if (!calls->callers && name == calls->function)
        calls->walk.functions[0].total_ns = calls->walk.functions[0].self_ns += own_ns;
    if (other_end(calls, &name))
        enter_function(&calls->walk, name, own_ns);
    else
        calls->walk.passed_ns += own_ns;
}

static void leave_call(void *context, uint32_t name)
{
    struct call_walk *calls = context;
    if (other_end(calls, &name))
        leave_function(&calls->walk, name);
    g_array_set_size(calls->stack, calls->stack->len - 1);
}

GArray *costs_of_neighbours(const struct profile *profile, const char *function, bool callers)
{
    static const struct call_tree_walker walker = {enter_call, leave_call};
    const struct call_tree *tree = profile_tree(profile);
    g_autofree struct function *functions = g_new0(struct function, call_tree_name_count(tree) + 1);
    g_autoptr(GArray) stack = g_array_set_size(g_array_new(false, true, sizeof(uint32_t)), 1);
    struct call_walk calls = {{.functions = functions}, call_tree_name_count(tree), callers, stack};
    while (calls.function && !g_str_equal(call_tree_text(tree, calls.function), function))
        calls.function--;
    if (calls.function)
        call_tree_walk(tree, &walker, &calls);
    return list_costs(tree, functions, callers ? "[none]" : "[self]", true);
}

static void enter_in_group(void *context, uint32_t name, uint64_t own_ns)
{
    struct walk *walk = context;
    const char *text = call_tree_text(profile_tree(walk->profile), name);
    if (walk->depth++ == 0) {
        const struct task *task = profile_task(walk->profile, name);
        struct cost group = {.name = task ? task->name : text, .task = task};
        g_array_append_val(walk->costs, group);
        return;
    }

    struct function *function = &walk->functions[name];
    if (function->group != walk->costs->len)
        *function = (struct function){.group = walk->costs->len};
    function->self_ns += own_ns;
    struct cost *group = &g_array_index(walk->costs, struct cost, walk->costs->len - 1);
    group->total_ns += own_ns;
    if (function->self_ns > group->self_ns || !group->hottest) {
        group->self_ns = function->self_ns;
        group->hottest = text;
    }
}

static void leave_in_group(void *context, uint32_t name G_GNUC_UNUSED)
{
    ((struct walk *)context)->depth--;
}

GArray *costs_of_groups(const struct profile *profile)
{
    static const struct call_tree_walker walker = {enter_in_group, leave_in_group};
    const struct call_tree *tree = profile_tree(profile);
    g_autofree struct function *functions = g_new0(struct function, call_tree_name_count(tree) + 1);
    GArray *costs = g_array_new(false, false, sizeof(struct cost));
    call_tree_walk(tree, &walker,
                   &(struct walk){.profile = profile, .functions = functions, .costs = costs});
    g_array_sort(costs, compare_total);
    return costs;
}
