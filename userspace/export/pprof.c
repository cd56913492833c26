#include "export/pprof_tally.h"

#include "analysis/labels.h"
#include "base/array.h"
#include "base/clock.h"

struct pprof *pprof_new(enum stack_kind kind, enum pprof_labels labels)
{
    struct pprof pprof = {
        .kind = kind,
        .labels = labels,
        .period_ns = 1,
        .code = code_table_new(),
        .label_sets = intern_new(sizeof(uint32_t[PPROF_LABELS])),
        .keys = intern_new(sizeof(struct pprof_key)),
        .values = g_array_new(false, true, sizeof(struct pprof_value)),
        .thread_label_sets = array_of_numbers(),
    };
    return g_memdup2(&pprof, sizeof(pprof));
}

void pprof_free(struct pprof *pprof)
{
    if (!pprof)
        return;
    code_table_free(pprof->code);
    intern_free(pprof->label_sets);
    intern_free(pprof->keys);
    g_array_unref(pprof->values);
    g_array_unref(pprof->thread_label_sets);
    g_free(pprof);
}

static uint32_t add_label_set(struct pprof *pprof, const struct stack_time *time)
{
    struct code_table *code = pprof->code;
    const struct rec_thread *thread = recording_thread(code->recording, time->thread);
    const struct rec_cgroup *cgroup = recording_cgroup(code->recording, thread->cgroup);
    g_autofree char *container = label_container(cgroup), *pod = label_pod(cgroup);
    uint32_t labels[PPROF_LABELS] = {0};
    labels[PPROF_PROCESS] = code_table_add_text(code, label_name(thread->process_name));
    labels[PPROF_UNIT] = code_table_add_text(code, cgroup->unit);
    labels[PPROF_CONTAINER] = code_table_add_text(code, container);
    labels[PPROF_POD] = code_table_add_text(code, pod);
    if (pprof->kind != STACKS_CPU)
        labels[PPROF_STATE] = code_table_add_text(code, label_state(time->state));
    if (pprof->labels == PPROF_BY_THREAD) {
        labels[PPROF_PID] = thread->pid;
        labels[PPROF_TID] = thread->tid;
        labels[PPROF_THREAD] = code_table_add_text(code, label_name(thread->name));
    }
    return intern_add(pprof->label_sets, labels);
}

static void count_time(void *context, const struct stack_time *time)
{
    struct pprof *pprof = context;
    uint32_t *label_set =
        array_number_at(pprof->thread_label_sets, time->thread * (REC_EXITED + 1) + time->state);
    if (!*label_set)
        *label_set = add_label_set(pprof, time);
    struct pprof_key key = {code_table_add_stack(pprof->code, time), *label_set};
    uint32_t number = intern_add(pprof->keys, &key);
    if (number >= pprof->values->len)
        g_array_set_size(pprof->values, number + 1);
    struct pprof_value *value = &g_array_index(pprof->values, struct pprof_value, number);
    value->count++;
    value->ns += time->ns;
}

void pprof_add(struct pprof *pprof, const struct view *view)
{
    if (pprof->kind != STACKS_OFFCPU)
        pprof->period_ns = NS_PER_S / MIN(recording_header(view->recording)->hz, NS_PER_S);
    code_table_begin(pprof->code, view);
    g_array_set_size(pprof->thread_label_sets, 0);
    view_visit_stack_times(view, pprof->kind, count_time, pprof);
}

uint32_t pprof_sample_count(const struct pprof *pprof)
{
    return intern_count(pprof->keys);
}

static void *export_new(const struct export_options *options, G_GNUC_UNUSED GError **error)
{
    return pprof_new(options->kind, PPROF_BY_THREAD);
}

static void export_add(void *pprof, const struct view *view)
{
    pprof_add(pprof, view);
}

static bool export_is_empty(const void *pprof)
{
    return !pprof_sample_count(pprof);
}

static bool export_finish(void *pprof, struct range covered, FILE *out,
                          G_GNUC_UNUSED GError **error)
{
    pprof_write_part(pprof, 0, (struct pprof_limits){UINT32_MAX, SIZE_MAX}, covered, out);
    return true;
}

static void export_free(void *pprof)
{
    pprof_free(pprof);
}

const struct exporter pprof_exporter = {export_new, export_add, export_is_empty, export_finish,
                                        export_free};
