#include "analysis/selector.h"

#include <errno.h>
#include <string.h>

#include "analysis/labels.h"
#include "analysis/lineage.h"
#include "base/error.h"

enum {
    COMM_LENGTH = 15 /* where the kernel cuts names */
};

/* A word such as "db" is a container's name if any has it, and only otherwise the start of an id.
 */
struct container_word {
    const char *text;
    bool is_name, ambiguous;
    char *id;
};

struct selector {
    const struct selection *selection;
    GArray *pins, *containers;
    struct intern *boots;
    struct lineage *lineage;
    bool *selected;
};

static void add_pins(GArray *pins, enum task_kind kind, const GArray *ids)
{
    for (unsigned i = 0; i < ids->len; i++) {
        struct pin pin = {.kind = kind, .id = g_array_index(ids, uint32_t, i)};
        g_array_append_val(pins, pin);
    }
}

static void clear_container_word(void *word)
{
    g_free(((struct container_word *)word)->id);
}

struct selector *selector_new(const struct selection *selection)
{
    struct selector *selector = g_new0(struct selector, 1);
    selector->selection = selection;
    selector->pins = g_array_new(false, false, sizeof(struct pin));
    add_pins(selector->pins, TASK_PROCESS, selection->pids);
    add_pins(selector->pins, TASK_THREAD, selection->tids);
    selector->containers = g_array_new(false, false, sizeof(struct container_word));
    g_array_set_clear_func(selector->containers, clear_container_word);
    for (char **text = selection->containers; text && *text; text++)
        g_array_append_vals(selector->containers, &(struct container_word){.text = *text}, 1);
    selector->boots = intern_new(INTERN_ANY_SIZE);
    selector->lineage = lineage_new();
    return selector;
}

void selector_free(struct selector *selector)
{
    if (!selector)
        return;
    g_array_unref(selector->pins);
    g_array_unref(selector->containers);
    intern_free(selector->boots);
    lineage_free(selector->lineage);
    g_free(selector->selected);
    g_free(selector);
}

bool selector_needs_survey(const struct selector *selector)
{
    return selector->pins->len || selector->containers->len;
}

const GArray *selector_pins(const struct selector *selector)
{
    return selector->pins;
}

/* Loads the view's definitions, and returns the number of its boot. */
static uint32_t load(struct selector *selector, const struct view *view)
{
    recording_visit(view->recording, &(struct rec_visitor){0}, NULL);
    return view_boot(view, selector->boots);
}

static bool has_id(const struct pin *pin, const struct rec_thread *thread)
{
    return pin->id == (pin->kind == TASK_PROCESS ? thread->pid : thread->tid);
}

static uint64_t start_of(const struct pin *pin, const struct rec_thread *thread)
{
    return pin->kind == TASK_PROCESS ? thread->process_start_ns : thread->start_ns;
}

static bool is_pinned(const struct pin *pin, uint32_t boot, const struct rec_thread *thread)
{
    return pin->found && has_id(pin, thread) && pin->boot == boot &&
           pin->start_ns == start_of(pin, thread);
}

static void survey_pin(struct pin *pin, const struct view *view, uint32_t boot,
                       const struct rec_thread *thread)
{
    uint64_t start_ns = start_of(pin, thread);
    if (!has_id(pin, thread) || start_ns >= view->until_ns || is_pinned(pin, boot, thread))
        return;
    int64_t started_ns = view_wall_clock(view, start_ns);
    if (pin->found) {
        bool same_boot = pin->boot == boot;
        pin->ambiguous |= !same_boot || MAX(start_ns, pin->start_ns) > view->since_ns;
        if (same_boot ? start_ns < pin->start_ns : started_ns < pin->started_ns)
            return;
    }
    pin->found = true;
    pin->started_ns = started_ns;
    pin->boot = boot;
    pin->start_ns = start_ns;
}

static bool is_container_name(const char *text, const struct rec_cgroup *cgroup)
{
    if (!cgroup->container_name)
        return false;
    g_autofree char *label = label_container(cgroup);
    return strcmp(text, cgroup->container_name) == 0 || strcmp(text, label) == 0;
}

static void survey_container(struct container_word *word, const struct rec_cgroup *cgroup)
{
    word->is_name |= is_container_name(word->text, cgroup);
    if (!cgroup->container_id || !g_str_has_prefix(cgroup->container_id, word->text))
        return;
    if (!word->id)
        word->id = g_strdup(cgroup->container_id);
    word->ambiguous |= strcmp(word->id, cgroup->container_id) != 0;
}

void selector_survey(struct selector *selector, const struct view *view)
{
    uint32_t boot = load(selector, view);
    for (uint32_t number = 1; number <= recording_thread_count(view->recording); number++) {
        const struct rec_thread *thread = recording_thread(view->recording, number);
        for (unsigned i = 0; i < selector->pins->len; i++)
            survey_pin(&g_array_index(selector->pins, struct pin, i), view, boot, thread);
        for (unsigned i = 0; i < selector->containers->len; i++)
            survey_container(&g_array_index(selector->containers, struct container_word, i),
                             recording_cgroup(view->recording, thread->cgroup));
    }
}

bool selector_check(const struct selector *selector, GError **error)
{
    for (unsigned i = 0; i < selector->containers->len; i++) {
        const struct container_word *word =
            &g_array_index(selector->containers, struct container_word, i);
        if (word->ambiguous && !word->is_name)
            return fail(error, EINVAL,
                        "several containers have an id that starts with '%s': give more of it",
                        word->text);
    }
    return true;
}

static bool matches_ids(const struct selector *selector, enum task_kind kind, uint32_t boot,
                        const struct rec_thread *thread)
{
    if (kind == TASK_PROCESS && selector->selection->children)
        return lineage_has(selector->lineage, boot, thread);
    bool unrestricted = true;
    for (unsigned i = 0; i < selector->pins->len; i++) {
        const struct pin *pin = &g_array_index(selector->pins, struct pin, i);
        if (pin->kind == kind && is_pinned(pin, boot, thread))
            return true;
        unrestricted &= pin->kind != kind;
    }
    return unrestricted;
}

static bool matches_containers(const GArray *words, const struct rec_cgroup *cgroup)
{
    for (unsigned i = 0; i < words->len; i++) {
        const struct container_word *word = &g_array_index(words, struct container_word, i);
        if (word->is_name ? is_container_name(word->text, cgroup)
                          : word->id && g_strcmp0(word->id, cgroup->container_id) == 0)
            return true;
    }
    return words->len == 0;
}

static bool is_comm(const char *wanted, const char *name)
{
    return strlen(name) == COMM_LENGTH ? g_str_has_prefix(wanted, name) : strcmp(wanted, name) == 0;
}

static bool is_in_cgroup(const char *wanted, const char *path)
{
    size_t length = strcmp(wanted, "/") == 0 ? 0 : strlen(wanted);
    return strncmp(path, wanted, length) == 0 && (path[length] == '\0' || path[length] == '/');
}

static bool is_unit(const char *wanted, const char *unit)
{
    size_t length = strlen(wanted);
    return strncmp(unit, wanted, length) == 0 &&
           (unit[length] == '\0' || strcmp(unit + length, ".service") == 0);
}

static bool is_equal(const char *wanted, const char *value)
{
    return strcmp(wanted, value) == 0;
}

static bool matches(char **list, bool (*test)(const char *wanted, const char *value),
                    const char *value)
{
    for (char **wanted = list; value && wanted && *wanted; wanted++)
        if (test(*wanted, value))
            return true;
    return !list;
}

static bool matches_names(const struct selection *selection, const struct rec_thread *thread,
                          const struct rec_cgroup *cgroup)
{
    g_autofree char *pod = selection->pods ? label_pod(cgroup) : NULL;
    return (matches(selection->comms, is_comm, thread->process_name) ||
            matches(selection->comms, is_comm, thread->name)) &&
           matches(selection->cgroups, is_in_cgroup, cgroup->path) &&
           matches(selection->units, is_unit, cgroup->unit) &&
           (matches(selection->pods, is_equal, pod) ||
            matches(selection->pods, is_equal, cgroup->pod_name) ||
            matches(selection->pods, is_equal, cgroup->pod_uid));
}

static bool may_select(const struct selector *selector, const struct rec_thread *thread,
                       const struct rec_cgroup *cgroup)
{
    bool has_pin = !selector->pins->len || selector->selection->children;
    for (unsigned i = 0; i < selector->pins->len; i++)
        has_pin |= has_id(&g_array_index(selector->pins, struct pin, i), thread);
    return has_pin && matches_containers(selector->containers, cgroup) &&
           matches_names(selector->selection, thread, cgroup);
}

static bool selects_all(const struct selector *selector)
{
    const struct selection *selection = selector->selection;
    return !selector_needs_survey(selector) && !selection->comms && !selection->cgroups &&
           !selection->units && !selection->pods;
}

void selector_load_stacks(const struct selector *selector, struct recording *recording,
                          bool summaries_will_do)
{
    recording_load(recording, REC_LOAD_THREADS);
    uint32_t count = recording_thread_count(recording);
    g_autofree bool *likely = g_new0(bool, count + 1);
    for (uint32_t number = 1; number <= count; number++) {
        const struct rec_thread *thread = recording_thread(recording, number);
        likely[number] = may_select(selector, thread, recording_cgroup(recording, thread->cgroup));
    }
    if (!memchr(likely, true, count + 1))
        return;
    g_autoptr(GPtrArray) summaries =
        summaries_will_do && !selects_all(selector) ? recording_summaries(recording, likely) : NULL;
    if (!summaries)
        recording_load(recording, REC_LOAD_STACKS);
}

static void follow_children(struct selector *selector, const struct view *view, uint32_t boot)
{
    for (unsigned i = 0; i < selector->pins->len; i++) {
        const struct pin *pin = &g_array_index(selector->pins, struct pin, i);
        /* A parent that only slept may be in no recording, and still have children that are. */
        if (pin->kind == TASK_PROCESS)
            lineage_add_root(selector->lineage, pin->found ? pin->boot : boot, pin->id,
                             pin->start_ns);
    }
    lineage_learn(selector->lineage, boot, view->recording);
}

void selector_narrow(struct selector *selector, struct view *view)
{
    uint32_t boot = load(selector, view);
    if (selects_all(selector) && !recording_header(view->recording)->partial)
        return;
    if (selector->selection->children)
        follow_children(selector, view, boot);

    uint32_t count = recording_thread_count(view->recording);
    view->selected = selector->selected = g_renew(bool, selector->selected, count + 1);
    for (uint32_t number = 1; number <= count; number++) {
        const struct rec_thread *thread = recording_thread(view->recording, number);
        const struct rec_cgroup *cgroup = recording_cgroup(view->recording, thread->cgroup);
        selector->selected[number] = !thread->bystander &&
                                     matches_ids(selector, TASK_PROCESS, boot, thread) &&
                                     matches_ids(selector, TASK_THREAD, boot, thread) &&
                                     matches_containers(selector->containers, cgroup) &&
                                     matches_names(selector->selection, thread, cgroup);
    }
}
