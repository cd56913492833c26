#include "analysis/profile.h"

#include <stdlib.h>

#include "analysis/labels.h"
#include "base/array.h"
#include "base/clock.h"

struct profile {
    struct profile_shape shape;
    struct call_tree *tree;
    struct task_table *tasks; /* when grouping by thread or process */
    GHashTable *tasks_by_name;
    uint64_t total_ns, period_ns;
};

/* A recorded stack, and the node of the tree that it stands on. */
struct placed_stack {
    uint32_t base, stack;
    uint32_t waker_name, waker_stack; /* only among wakeups */
};

enum {
    MARK_TRUNCATED = 1,
    MARK_UNINTERRUPTIBLE = 2,
    MARK_SETS = 4,
    /* Deep stacks of deeply inlined code would otherwise make lines of hundreds of megabytes. */
    DEPTH_WITH_INLINES = 4096,
};

/* Stand for the stack of time that has none. No recording has that many. */
#define STACK_WAITING UINT32_MAX
#define STACK_UNSAMPLED (UINT32_MAX - 1)

/* Samples are first summed by recorded stack, so that names are handled once and not per sample. */
struct tally {
    struct profile *profile;
    const struct view *view;
    const struct recording *code; /* which defines the stacks */
    GArray *bases;                /* 1 + the base, by MARK_SETS * thread + marks */
    struct intern *stacks;
    GArray *weights, *nodes; /* by the numbers of stacks */
    enum stack_kind kind;
    profile_placed_fn *placed;
    void *context;
};

/* Turns a recording's stacks into nodes. */
struct translator {
    struct profile *profile;
    const struct recording *recording;
    uint32_t *first_name; /* by location: where its names start in names, or 0 */
    GArray *names;        /* each location's end with 0 */
    struct {
        uint32_t base, node, depth;
    } * latest; /* by stack */
    GArray *path;
    GString *label;
};

struct profile *profile_new(const struct profile_shape *shape)
{
    struct profile *profile = g_new0(struct profile, 1);
    profile->shape = *shape;
    profile->tree = call_tree_new();
    if (shape->grouping == GROUP_THREAD || shape->grouping == GROUP_PROCESS)
        profile->tasks =
            task_table_new(shape->grouping == GROUP_THREAD ? TASK_THREAD : TASK_PROCESS);
    profile->tasks_by_name = g_hash_table_new(NULL, NULL);
    profile->period_ns = 1;
    return profile;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    call_tree_free(profile->tree);
    task_table_free(profile->tasks);
    g_hash_table_unref(profile->tasks_by_name);
    g_free(profile);
}

const struct call_tree *profile_tree(const struct profile *profile)
{
    return profile->tree;
}

uint64_t profile_total_ns(const struct profile *profile)
{
    return profile->total_ns;
}

uint64_t profile_period_ns(const struct profile *profile)
{
    return profile->period_ns;
}

const struct task *profile_task(const struct profile *profile, uint32_t name)
{
    return g_hash_table_lookup(profile->tasks_by_name, GUINT_TO_POINTER(name));
}

static uint32_t name_of(struct profile *profile, const char *bytes, bool may_be_leaf)
{
    g_autofree char *text = profile->shape.spell(bytes, may_be_leaf);
    return call_tree_name(profile->tree, text);
}

static uint32_t push(struct profile *profile, uint32_t parent, const char *label)
{
    return call_tree_child(profile->tree, parent, name_of(profile, label, false));
}

static char *task_label(const char *prefix, const struct task *task)
{
    return task->namesakes ? g_strdup_printf("%s-%u#%u", prefix, task->tid, task->namesakes + 1)
                           : g_strdup_printf("%s-%u", prefix, task->tid);
}

static char *group_label(const struct profile_shape *shape, const struct rec_thread *thread,
                         const struct rec_cgroup *cgroup, const struct task *task)
{
    if (task) {
        bool named = shape->grouping == GROUP_THREAD && !shape->functions_only;
        return task_label(named ? label_name(thread->name) : "pid", task);
    }
    switch (shape->grouping) {
    case GROUP_UNIT:
        return g_strdup(cgroup->unit ?: "[no unit]");
    case GROUP_CONTAINER:
        return label_container(cgroup) ?: g_strdup("[no container]");
    case GROUP_POD:
        return label_pod(cgroup) ?: g_strdup("[no pod]");
    case GROUP_SERVICE:
        return label_container(cgroup) ?: g_strdup(cgroup->unit);
    default:
        return NULL;
    }
}

static uint32_t make_base(struct tally *tally, uint32_t number, unsigned marks,
                          const struct task *task)
{
    struct profile *profile = tally->profile;
    const struct rec_thread *thread = recording_thread(tally->view->recording, number);
    const struct rec_cgroup *cgroup = recording_cgroup(tally->view->recording, thread->cgroup);
    g_autofree char *group = group_label(&profile->shape, thread, cgroup, task);
    uint32_t node = 0;
    if (group) {
        uint32_t name = name_of(profile, label_name(group), false);
        node = call_tree_child(profile->tree, node, name);
        if (task)
            g_hash_table_insert(profile->tasks_by_name, GUINT_TO_POINTER(name), (void *)task);
    }
    if (profile->shape.functions_only)
        return node;
    node = push(profile, node, label_name(thread->process_name));
    if (marks & MARK_TRUNCATED)
        node = push(profile, node, LABEL_TRUNCATED);
    return marks & MARK_UNINTERRUPTIBLE ? push(profile, node, "[uninterruptible]") : node;
}

static uint32_t base_of(struct tally *tally, const struct stack_time *time)
{
    struct task_table *tasks = tally->profile->tasks;
    const struct task *task = tasks ? task_table_see(tasks, time->thread, time->start_ns) : NULL;
    unsigned marks = (time->truncated && time->stack ? MARK_TRUNCATED : 0) |
                     (time->state == REC_UNINTERRUPTIBLE ? MARK_UNINTERRUPTIBLE : 0);
    uint32_t slot = MARK_SETS * time->thread + marks;
    if (slot >= tally->bases->len)
        g_array_set_size(tally->bases, slot + 1);
    uint32_t *base = &g_array_index(tally->bases, uint32_t, slot);
    if (!*base)
        *base = 1 + make_base(tally, time->thread, marks, task);
    return *base - 1;
}

static uint32_t place(struct tally *tally, const struct stack_time *time)
{
    struct placed_stack placed = {.base = base_of(tally, time), .stack = time->stack};
    const struct rec_block *block = time->block;
    if (time->state == REC_WAITING)
        placed.stack = STACK_WAITING;
    else if (time->state != REC_RUNNING && !block)
        placed.stack = STACK_UNSAMPLED;
    if (tally->kind == STACKS_WAKEUP && block && block->waker != REC_WAKER_UNKNOWN) {
        const char *name =
            label_waker(block->waker)
                ?: label_name(
                       recording_thread(tally->view->recording, block->waker_thread)->process_name);
        placed.waker_name = name_of(tally->profile, name, true);
        placed.waker_stack = block->waker_stack;
    }
    return intern_add(tally->stacks, &placed);
}

static void count_time(void *context, const struct stack_time *time)
{
    struct tally *tally = context;
    uint32_t number = place(tally, time);
    if (number >= tally->weights->len)
        g_array_set_size(tally->weights, 2 * number);
    g_array_index(tally->weights, uint64_t, number) += time->ns;
    tally->profile->total_ns += time->ns;
}

static void tell_node(void *context, const struct stack_time *time)
{
    struct tally *tally = context;
    tally->placed(tally->context, time, g_array_index(tally->nodes, uint32_t, place(tally, time)));
}

static const uint32_t *names_of_location(struct translator *translator, uint32_t number)
{
    if (!translator->first_name[number]) {
        translator->first_name[number] = translator->names->len;
        const struct rec_location *location = recording_location(translator->recording, number);
        for (uint32_t frame = 0; frame < MAX(location->frame_count, 1); frame++) {
            label_frame(translator->recording, location, frame,
                        !translator->profile->shape.functions_only, translator->label);
            uint32_t name = name_of(translator->profile, translator->label->str, true);
            g_array_append_val(translator->names, name);
        }
        g_array_set_size(translator->names, translator->names->len + 1);
    }
    return &g_array_index(translator->names, uint32_t, translator->first_name[number]);
}

static uint32_t node_of(struct translator *translator, const struct placed_stack *placed)
{
    if (!placed->stack)
        return push(translator->profile, placed->base, LABEL_MISSED);
    if (placed->stack >= STACK_UNSAMPLED)
        return push(translator->profile, placed->base,
                    placed->stack == STACK_WAITING ? LABEL_WAITING : LABEL_UNSAMPLED);

    uint32_t stack = placed->stack;
    g_array_set_size(translator->path, 0);
    while (stack &&
           (!translator->latest[stack].node || translator->latest[stack].base != placed->base)) {
        g_array_append_val(translator->path, stack);
        stack = recording_stack(translator->recording, stack)->caller;
    }

    uint32_t node = stack ? translator->latest[stack].node : placed->base;
    uint32_t depth = stack ? translator->latest[stack].depth : 0;
    for (uint32_t i = translator->path->len; i--;) {
        stack = g_array_index(translator->path, uint32_t, i);
        uint32_t location = recording_stack(translator->recording, stack)->location;
        const uint32_t *name = names_of_location(translator, location);
        do
            node = call_tree_child(translator->profile->tree, node, *name);
        while (++depth < DEPTH_WITH_INLINES && *++name);
        translator->latest[stack].depth = depth;
        translator->latest[stack].base = placed->base;
        translator->latest[stack].node = node;
    }
    return node;
}

/* As offwaketime has it: the waker's frames follow innermost first, and its name is last. */
static uint32_t append_waker(struct translator *translator, const struct placed_stack *placed,
                             uint32_t node)
{
    struct call_tree *tree = translator->profile->tree;
    node = push(translator->profile, node, "--");
    for (uint32_t number = placed->waker_stack; number;) {
        const struct rec_stack *stack = recording_stack(translator->recording, number);
        const uint32_t *first = names_of_location(translator, stack->location), *name = first;
        while (*name)
            name++;
        while (name > first)
            node = call_tree_child(tree, node, *--name);
        number = stack->caller;
    }
    return call_tree_child(tree, node, placed->waker_name);
}

/*
 * Lists the stacks one base after the other, so that they find the nodes of the callers that they
 * share: each number leads to the next, from 0 and back to it.
 */
static uint32_t *link_by_base(const struct intern *stacks)
{
    uint32_t *next = g_new0(uint32_t, intern_count(stacks) + 1);
    g_autoptr(intern_t) bases = intern_new(sizeof(uint32_t));
    g_autoptr(GArray) lasts = array_of_numbers(); /* by the numbers of bases */
    uint32_t end = 0;
    for (uint32_t number = 1; number <= intern_count(stacks); number++) {
        const struct placed_stack *placed = intern_key(stacks, number);
        uint32_t *last = array_number_at(lasts, intern_add(bases, &placed->base));
        uint32_t before = *last ?: end;
        next[number] = next[before];
        next[before] = *last = number;
        end = before == end ? number : end;
    }
    return next;
}

static void charge_stacks(const struct tally *tally)
{
    g_autofree uint32_t *next = link_by_base(tally->stacks);
    g_array_set_size(tally->nodes, intern_count(tally->stacks) + 1);
    const struct recording *recording = tally->code;
    struct translator translator = {
        .profile = tally->profile,
        .recording = recording,
        .first_name = g_new0(uint32_t, recording_location_count(recording) + 1),
        .names = g_array_set_size(g_array_new(false, true, sizeof(uint32_t)), 1),
        .latest = g_malloc0_n(recording_stack_count(recording) + 1, sizeof(*translator.latest)),
        .path = g_array_new(false, false, sizeof(uint32_t)),
        .label = g_string_new(NULL),
    };
    for (uint32_t number = next[0]; number; number = next[number]) {
        const struct placed_stack *placed = intern_key(tally->stacks, number);
        uint32_t node = node_of(&translator, placed);
        if (placed->waker_name)
            node = append_waker(&translator, placed, node);
        g_array_index(tally->nodes, uint32_t, number) = node;
        call_tree_charge(tally->profile->tree, node,
                         g_array_index(tally->weights, uint64_t, number));
    }
    g_free(translator.first_name);
    g_array_unref(translator.names);
    g_free(translator.latest);
    g_array_unref(translator.path);
    g_string_free(translator.label, true);
}

static void count_sums(struct tally *tally, const struct rec_summary *summary)
{
    array_each (struct rec_sum, sum, summary->sums)
        if (sum->weight_ns && view_has_thread(tally->view, sum->thread))
            count_time(tally, &(struct stack_time){.thread = sum->thread,
                                                   .state = REC_RUNNING,
                                                   .stack = sum->stack,
                                                   .truncated = sum->truncated,
                                                   .ns = sum->weight_ns});
}

/* From the summary, if there is one, and else from the view's records. */
static void add(struct tally tally, const struct rec_summary *summary)
{
    g_autoptr(GArray) bases = tally.bases = g_array_new(false, true, sizeof(uint32_t));
    g_autoptr(intern_t) stacks = tally.stacks = intern_new(sizeof(struct placed_stack));
    g_autoptr(GArray) weights = tally.weights = g_array_new(false, true, sizeof(uint64_t));
    g_autoptr(GArray) nodes = tally.nodes = g_array_new(false, false, sizeof(uint32_t));
    tally.code = summary ? summary->code : tally.view->recording;
    if (summary)
        count_sums(&tally, summary);
    else
        view_visit_stack_times(tally.view, tally.kind, count_time, &tally);
    charge_stacks(&tally);
    if (tally.placed)
        view_visit_stack_times(tally.view, tally.kind, tell_node, &tally);
}

/* Tasks are named and numbered by the times of their samples, which a summary lacks. */
bool profile_can_use_summaries(const struct profile *profile)
{
    return profile->shape.kind == STACKS_CPU && !profile->tasks;
}

void profile_add_each(struct profile *profile, const struct view *view, enum stack_kind kind,
                      profile_placed_fn *placed, void *context)
{
    uint32_t hz = recording_header(view->recording)->hz;
    profile->period_ns =
        profile->shape.kind == STACKS_CPU ? NS_PER_S / MIN(hz, NS_PER_S) : NS_PER_US;
    if (profile->tasks)
        task_table_begin(profile->tasks, view);

    const struct tally tally = {profile, view, .kind = kind, .placed = placed, .context = context};
    bool summed = kind == STACKS_CPU && !placed && profile_can_use_summaries(profile);
    g_autoptr(GPtrArray) summaries = summed ? view_summaries(view) : NULL;
    if (!summaries)
        add(tally, NULL);
    for (unsigned i = 0; summaries && i < summaries->len; i++)
        add(tally, summaries->pdata[i]);
}

void profile_add_samples(struct profile *profile, const struct view *view)
{
    profile_add_each(profile, view, profile->shape.kind, NULL, NULL);
}
