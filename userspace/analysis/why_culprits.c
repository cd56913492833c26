/* Charges waits for a CPU to those who had it, and finds what they were running. */
#include "analysis/why_parts.h"

#include <stdlib.h>
#include <string.h>

#include "analysis/labels.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/order.h"

enum {
    CULPRITS_KEPT = 1024,
    PROCESSES_LISTED = 3, /* more than this of one service or name become a group */
};

/* A second in which a thread, or with an identity of 0 any of a process's, held others up. */
struct second {
    uint64_t second;
    uint32_t pid, identity;
};

struct charge {
    struct why_culprit *culprit;
    uint64_t ns;
};

struct hot_stack {
    struct why_hot *hot;
    uint64_t stack;
};

struct why_charges {
    GHashTable *culprits; /* by holder and relation */
    struct intern *seconds, *stacks;
    GArray *charges, *weights; /* by their numbers */
};

struct why_charges *why_charges_new(void)
{
    struct why_charges *charges = g_new(struct why_charges, 1);
    *charges = (struct why_charges){g_hash_table_new(NULL, NULL), intern_new(sizeof(struct second)),
                                    intern_new(sizeof(struct hot_stack)),
                                    g_array_new(false, true, sizeof(struct charge)),
                                    g_array_new(false, true, sizeof(double))};
    return charges;
}

void why_hot_clear(struct why_hot *hot)
{
    for (int i = 0; i < WHY_HOT_FUNCTIONS; i++)
        stack_note_unref(hot->functions[i].note);
}

/* Ties go by name, so that every copy of a recording gives the same answer. */
static bool is_hotter(double weight, const char *name, double other_weight, const char *other_name)
{
    return weight > other_weight || (weight == other_weight && strcmp(name, other_name) < 0);
}

/* Its own place; or that of the coldest, if it is hotter; or NULL. */
static struct why_hot_function *place_for(struct why_hot *hot, const char *leaf, double weight)
{
    struct why_hot_function *at = hot->functions, *last = at + WHY_HOT_FUNCTIONS - 1;
    while (at < last && at->note && strcmp(at->note->leaf, leaf) != 0)
        at++;
    bool is_anothers = at->note && strcmp(at->note->leaf, leaf) != 0;
    return is_anothers && !is_hotter(weight, leaf, at->weight, at->note->leaf) ? NULL : at;
}

static void heat(struct why_hot *hot, struct why_hot_function more)
{
    struct why_hot_function *at = place_for(hot, more.note->leaf, more.weight);
    if (!at)
        return;
    if (at->note && strcmp(at->note->leaf, more.note->leaf) != 0)
        at->weight = at->note_weight = 0;
    at->weight += more.weight;
    if (!at->note ||
        is_hotter(more.note_weight, more.note->folded, at->note_weight, at->note->folded)) {
        stack_note_ref(more.note);
        stack_note_unref(at->note);
        *at = (struct why_hot_function){more.note, at->weight, more.note_weight};
    }
    for (; at > hot->functions &&
           is_hotter(at->weight, at->note->leaf, at[-1].weight, at[-1].note->leaf);
         at--) {
        struct why_hot_function colder = at[-1];
        at[-1] = *at;
        *at = colder;
    }
}

void why_culprit_free(void *data)
{
    struct why_culprit *culprit = data;
    g_free(culprit->service);
    why_hot_clear(&culprit->hot);
    g_free(culprit);
}

/* A login session's scope is no service: it holds whatever its user starts. */
char *why_service_of(const struct view *view, uint32_t thread)
{
    const struct rec_cgroup *cgroup =
        recording_cgroup(view->recording, recording_thread(view->recording, thread)->cgroup);
    bool is_service = cgroup->unit && !g_str_has_prefix(cgroup->unit, "session-") &&
                      !g_str_has_prefix(cgroup->unit, "user@") &&
                      strcmp(cgroup->unit, "init.scope") != 0;
    return label_container(cgroup) ?: g_strdup(is_service ? cgroup->unit : NULL);
}

static struct why_culprit *culprit_at(struct why *why, char *key)
{
    struct why_culprit *culprit = g_hash_table_lookup(why->culprits_by_key, key);
    if (culprit) {
        g_free(key);
        return culprit;
    }
    culprit = g_new0(struct why_culprit, 1);
    g_hash_table_insert(why->culprits_by_key, key, culprit);
    return culprit;
}

static struct why_culprit *nameless_culprit(struct why *why, enum rec_holder_kind kind)
{
    struct why_culprit *culprit = culprit_at(why, g_strdup(label_holder(kind)));
    culprit->who = why_who_labelled(label_holder(kind));
    culprit->relation = kind == REC_HOLDER_QUOTA     ? WHY_QUOTA
                        : kind == REC_HOLDER_OUTSIDE ? WHY_OUTSIDE
                        : kind == REC_HOLDER_IDLE    ? WHY_IDLE_CPU
                                                     : WHY_OTHERS;
    return culprit;
}

static bool is_of_many_processes(const struct rec_holder *holder)
{
    return holder->kind == REC_HOLDER_NAMESAKES || holder->kind == REC_HOLDER_CGROUP;
}

static enum why_relation relation_of(const struct view *view, uint32_t waiter,
                                     const struct rec_holder *holder)
{
    const struct rec_thread *a = recording_thread(view->recording, waiter);
    const struct rec_thread *b = recording_thread(view->recording, holder->thread);
    if (a->pid == b->pid && !is_of_many_processes(holder))
        return WHY_OWN_THREADS;
    g_autofree char *own = why_service_of(view, waiter);
    g_autofree char *other = why_service_of(view, holder->thread);
    /* Outside services, the workers of a forking server are known by their name and parent. */
    bool kin = a->parent_pid == b->parent_pid || a->parent_pid == b->pid || b->parent_pid == a->pid;
    if (own || other)
        return g_strcmp0(own, other) == 0 ? WHY_OWN_SERVICE : WHY_NEIGHBOUR;
    return kin && g_strcmp0(a->process_name, b->process_name) == 0 ? WHY_OWN_SERVICE
                                                                   : WHY_NEIGHBOUR;
}

static struct why_culprit *culprit_of(struct why_pass *pass, uint32_t waiter,
                                      const struct rec_holder *holder)
{
    if (!rec_holder_has_thread(holder->kind))
        return nameless_culprit(pass->why, holder->kind);
    enum why_relation relation = relation_of(pass->view, waiter, holder);
    bool unlisted = is_of_many_processes(holder);
    unsigned kind = unlisted ? holder->kind : REC_HOLDER_THREAD;
    void *shortcut = GSIZE_TO_POINTER((size_t)holder->thread << 8 | relation << 4 | kind);
    struct why_culprit *culprit = g_hash_table_lookup(pass->charges->culprits, shortcut);
    if (culprit)
        return culprit;

    const struct rec_thread *thread = recording_thread(pass->view->recording, holder->thread);
    culprit = culprit_at(pass->why, g_strdup_printf("%d %u %u %" G_GUINT64_FORMAT, relation, kind,
                                                    thread->pid, thread->process_start_ns));
    culprit->relation = relation;
    culprit->who = why_who_of(pass->view, holder->thread);
    culprit->processes = !unlisted;
    culprit->has_unlisted = unlisted;
    culprit->is_mixed = kind == REC_HOLDER_CGROUP;
    g_free(culprit->service);
    culprit->service = why_service_of(pass->view, holder->thread);
    g_hash_table_insert(pass->charges->culprits, shortcut, culprit);
    return culprit;
}

static void note_seconds(struct why_pass *pass, const struct rec_activity *activity,
                         const struct rec_holder *holder, struct why_culprit *culprit)
{
    struct why_charges *charges = pass->charges;
    /* Only a thread that waited all along has a longer activity, and its end will do. */
    uint64_t last = (MAX(activity->end_ns, 1) - 1) / NS_PER_S;
    uint64_t first = MAX(activity->start_ns / NS_PER_S, MAX(last, 60) - 60);
    struct second key = {first, recording_thread(pass->view->recording, holder->thread)->pid,
                         holder->kind == REC_HOLDER_THREAD ? pass->identities[holder->thread] : 0};
    for (; key.second <= last; key.second++) {
        uint32_t number = intern_add(charges->seconds, &key);
        g_array_set_size(charges->charges, intern_count(charges->seconds) + 1);
        struct charge *charge = &g_array_index(charges->charges, struct charge, number);
        if (holder->ns > charge->ns)
            charge->culprit = culprit;
        charge->ns += holder->ns;
    }
}

void why_charge(struct why_pass *pass, const struct rec_activity *activity)
{
    struct why *why = pass->why;
    for (uint32_t i = 0; i < activity->holder_count; i++) {
        const struct rec_holder *holder = &activity->holders[i];
        if (!holder->ns)
            continue;
        struct why_culprit *culprit = culprit_of(pass, activity->thread, holder);
        culprit->ns += holder->ns;
        culprit->who_ns += culprit->has_unlisted ? 0 : holder->ns;
        if (rec_holder_has_thread(holder->kind))
            note_seconds(pass, activity, holder, culprit);
        if (holder->kind == REC_HOLDER_QUOTA)
            why->times.throttled_ns += holder->ns;
    }
    if (activity->quota_us && activity->quota_period_us) {
        why->quota_us = activity->quota_us;
        why->quota_period_us = activity->quota_period_us;
    }
}

static void weigh(struct why_charges *charges, struct why_hot *hot, uint32_t stack, double weight)
{
    uint32_t number = intern_add(charges->stacks, &(struct hot_stack){hot, stack});
    g_array_set_size(charges->weights, intern_count(charges->stacks) + 1);
    g_array_index(charges->weights, double, number) += weight;
}

/* A culprit's sample counts for as much as it held others up in that second. */
static void weigh_sample(void *context, const struct rec_sample *sample)
{
    struct why_pass *pass = context;
    struct why_charges *charges = pass->charges;
    if (!sample->stack || !view_has_time(pass->view, sample->time_ns))
        return;
    if (view_has_thread(pass->view, sample->thread))
        weigh(charges, &pass->why->hot, sample->stack, sample->weight_ns);
    uint64_t second = sample->time_ns / NS_PER_S;
    uint32_t pid = recording_thread(pass->view->recording, sample->thread)->pid;
    uint32_t number = intern_find(charges->seconds,
                                  &(struct second){second, pid, pass->identities[sample->thread]})
                          ?: intern_find(charges->seconds, &(struct second){second, pid, 0});
    if (number) {
        const struct charge *charge = &g_array_index(charges->charges, struct charge, number);
        weigh(charges, &charge->culprit->hot, sample->stack,
              (double)charge->ns * sample->weight_ns);
    }
}

/* Within one service, its programs stay apart. */
static char *group_key(const struct why_culprit *culprit)
{
    bool by_service = culprit->relation == WHY_NEIGHBOUR && culprit->service;
    /* Of a cgroup's unlisted processes, only one's name is known. */
    if (culprit->is_mixed && !by_service)
        return g_strdup_printf("unlisted %d", culprit->relation);
    return g_strdup_printf("group %d %d %s", culprit->relation, by_service,
                           by_service ? culprit->service : culprit->who.process);
}

static void merge(struct why_culprit *group, struct why_culprit *member)
{
    group->ns += member->ns;
    if (group->relation == WHY_OTHERS)
        return;
    if (member->who_ns >= group->who_ns) {
        group->relation = member->relation;
        group->who = member->who;
        group->who_ns = member->who_ns;
        g_free(group->service);
        group->service = g_strdup(member->service);
    }
    group->processes += member->processes;
    group->has_unlisted |= member->has_unlisted;
    group->is_mixed |= member->is_mixed;
    group->is_group = true;
    for (int i = 0; i < WHY_HOT_FUNCTIONS && member->hot.functions[i].note; i++)
        heat(&group->hot, member->hot.functions[i]);
}

static int compare_culprits(const void *left, const void *right)
{
    const struct why_culprit *a = *(void *const *)left, *b = *(void *const *)right;
    return order_of(b->ns, a->ns) ?: order_of(a->who.pid, b->who.pid);
}

static void list_culprits(struct why *why)
{
    g_ptr_array_set_size(why->culprits, 0);
    GHashTableIter each;
    g_hash_table_iter_init(&each, why->culprits_by_key);
    for (void *culprit; g_hash_table_iter_next(&each, NULL, &culprit);)
        if (((struct why_culprit *)culprit)->ns)
            g_ptr_array_add(why->culprits, culprit);
    g_ptr_array_sort(why->culprits, compare_culprits);
}

/* A process goes into its group, and a group to the others. */
static void absorb(struct why *why, struct why_culprit *culprit)
{
    merge(culprit->is_group ? nameless_culprit(why, REC_HOLDER_OTHERS)
                            : culprit_at(why, group_key(culprit)),
          culprit);
    culprit->ns = 0;
}

static gboolean is_absorbed(void *key G_GNUC_UNUSED, void *culprit, void *context G_GNUC_UNUSED)
{
    return !((struct why_culprit *)culprit)->ns;
}

static void absorb_smallest(struct why *why)
{
    list_culprits(why);
    for (unsigned i = CULPRITS_KEPT; i < why->culprits->len; i++) {
        struct why_culprit *culprit = why->culprits->pdata[i];
        if (culprit->who.pid)
            absorb(why, culprit);
    }
    g_hash_table_foreach_remove(why->culprits_by_key, is_absorbed, NULL);
}

struct weighed {
    struct why_hot *hot;
    const char *leaf;
    uint32_t stack;
    struct stack_note *note;
    double weight;
};

static int by_function(const void *left, const void *right)
{
    const struct weighed *a = left, *b = right;
    return order_of((uintptr_t)a->hot, (uintptr_t)b->hot) ?: strcmp(a->leaf, b->leaf);
}

static int by_frames(const void *left, const void *right)
{
    const struct weighed *a = left, *b = right;
    return strcmp(a->note->folded, b->note->folded);
}

/* Stacks that differ only in their lines count as one. */
static struct why_hot_function heaviest_of(struct why_pass *pass, struct weighed *stacks,
                                           size_t count, double weight)
{
    for (size_t i = 0; i < count; i++)
        stacks[i].note = stack_notes_get(pass->notes, stacks[i].stack);
    qsort(stacks, count, sizeof(*stacks), by_frames);
    struct why_hot_function heaviest = {stacks->note, weight, 0};
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count && by_frames(&stacks[i], &stacks[i + 1]) == 0)
            stacks[i + 1].weight += stacks[i].weight;
        else if (stacks[i].weight > heaviest.note_weight)
            heaviest = (struct why_hot_function){stacks[i].note, weight, stacks[i].weight};
    }
    return heaviest;
}

/* Each function is summed before it competes, so the order of its stacks decides nothing. */
static void heat_functions(struct why_pass *pass)
{
    const struct why_charges *charges = pass->charges;
    uint32_t count = intern_count(charges->stacks);
    g_autofree struct weighed *stacks = g_new(struct weighed, count + 1);
    for (uint32_t number = 1; number <= count; number++) {
        struct hot_stack key;
        memcpy(&key, intern_key(charges->stacks, number), sizeof(key));
        stacks[number - 1] =
            (struct weighed){key.hot, stack_notes_leaf(pass->notes, key.stack), key.stack, NULL,
                             g_array_index(charges->weights, double, number)};
    }
    qsort(stacks, count, sizeof(*stacks), by_function);
    for (uint32_t first = 0, end = 0; first < count; first = end) {
        double weight = 0;
        while (end < count && by_function(&stacks[first], &stacks[end]) == 0)
            weight += stacks[end++].weight;
        if (place_for(stacks[first].hot, stacks[first].leaf, weight))
            heat(stacks[first].hot, heaviest_of(pass, stacks + first, end - first, weight));
    }
}

void why_charges_close(struct why_pass *pass)
{
    struct why_charges *charges = pass->charges;
    recording_visit(pass->view->recording, &(struct rec_visitor){.sample = weigh_sample}, pass);
    heat_functions(pass);
    g_hash_table_unref(charges->culprits);
    intern_free(charges->seconds);
    intern_free(charges->stacks);
    g_array_unref(charges->charges);
    g_array_unref(charges->weights);
    g_clear_pointer(&pass->charges, g_free);
    if (g_hash_table_size(pass->why->culprits_by_key) > 2 * CULPRITS_KEPT)
        absorb_smallest(pass->why);
}

struct group_size {
    size_t processes;
    uint64_t ns;
};

static struct group_size *size_of_group(GHashTable *sizes, const struct why_culprit *member)
{
    g_autofree char *key = group_key(member);
    if (!g_hash_table_contains(sizes, key))
        g_hash_table_insert(sizes, g_strdup(key), g_new0(struct group_size, 1));
    return g_hash_table_lookup(sizes, key);
}

void why_rank_culprits(struct why *why)
{
    list_culprits(why);
    g_autoptr(GHashTable) sizes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (unsigned i = 0; i < why->culprits->len; i++) {
        const struct why_culprit *culprit = why->culprits->pdata[i];
        struct group_size *size = size_of_group(sizes, culprit);
        size->processes += culprit->is_group || culprit->has_unlisted ? PROCESSES_LISTED + 1 : 1;
        size->ns += culprit->ns;
    }
    for (unsigned i = 0; i < why->culprits->len; i++) {
        struct why_culprit *culprit = why->culprits->pdata[i];
        if (!culprit->who.pid || culprit->is_group)
            continue;
        const struct group_size *size = size_of_group(sizes, culprit);
        /* A process that did more than all the rest of its group is not to vanish in it. */
        bool stands_out = culprit->who_ns > size->ns / 2;
        if (size->processes > PROCESSES_LISTED && !stands_out)
            absorb(why, culprit);
    }
    list_culprits(why);
}
