#include "analysis/sched_report.h"

#include "analysis/activities.h"
#include "analysis/labels.h"
#include "base/order.h"

static void free_thread(void *data)
{
    struct sched_thread *thread = data;
    histogram_clear(&thread->waits);
    g_free(thread);
}

struct sched_report *sched_report_new(void)
{
    struct sched_report *report = g_new0(struct sched_report, 1);
    report->threads = g_ptr_array_new_with_free_func(free_thread);
    report->cpus = g_ptr_array_new_with_free_func(g_free);
    report->worst_waits = g_ptr_array_new_with_free_func(g_free);
    report->gaps = g_array_new(false, false, sizeof(struct sched_gap));
    report->tasks = task_table_new(TASK_THREAD);
    report->threads_by_task = g_hash_table_new(NULL, NULL);
    report->cpus_by_number = g_hash_table_new(NULL, NULL);
    return report;
}

void sched_report_free(struct sched_report *report)
{
    if (!report)
        return;
    g_ptr_array_unref(report->threads);
    g_ptr_array_unref(report->cpus);
    g_ptr_array_unref(report->worst_waits);
    g_array_unref(report->gaps);
    histogram_clear(&report->waits);
    task_table_free(report->tasks);
    g_hash_table_unref(report->threads_by_task);
    g_hash_table_unref(report->cpus_by_number);
    g_free(report);
}

static struct sched_thread *thread_of(struct sched_report *report, uint32_t number, uint64_t end_ns)
{
    const struct task *task = task_table_see(report->tasks, number, end_ns);
    struct sched_thread *thread = g_hash_table_lookup(report->threads_by_task, task);
    if (!thread) {
        thread = g_new0(struct sched_thread, 1);
        thread->task = task;
        g_hash_table_insert(report->threads_by_task, (void *)task, thread);
        g_ptr_array_add(report->threads, thread);
    }
    return thread;
}

static void add_activity(void *context, const struct rec_activity *activity)
{
    struct sched_thread *thread = thread_of(context, activity->thread, activity->end_ns);
    thread->run_ns += activity->run_ns;
    thread->wait_ns += activity->wait_ns;
    thread->blocked_ns += activity->blocked_ns;
    thread->unknown_ns += activity->unknown_ns;
    thread->uninterruptible_ns += activity->uninterruptible_ns;
    thread->switches += activity->switches;
    thread->preemptions += activity->preemptions;
    thread->migrations += activity->migrations;
    for (uint32_t i = 0; i < activity->holder_count; i++)
        if (activity->holders[i].kind == REC_HOLDER_QUOTA)
            thread->throttled_ns += activity->holders[i].ns;
    for (uint32_t i = 0; i < activity->bucket_count; i++)
        histogram_add(&thread->waits, activity->buckets[i].bucket, activity->buckets[i].count);
    thread->waits.longest_ns = MAX(thread->waits.longest_ns, activity->longest_wait_ns);
}

static struct sched_wait *copy_wait(struct sched_report *report, const struct rec_wait *wait,
                                    const struct task *task)
{
    struct sched_wait *copy =
        g_malloc0(sizeof(*copy) + wait->holder_count * sizeof(*copy->holders));
    copy->task = task;
    copy->cpu = wait->cpu;
    copy->start_ns = view_wall_clock(report->view, wait->start_ns);
    copy->ns = wait->end_ns - wait->start_ns;
    copy->holder_count = wait->holder_count;
    for (uint32_t i = 0; i < wait->holder_count; i++) {
        const struct rec_holder *holder = &wait->holders[i];
        copy->holders[i] = (struct sched_holder){.kind = holder->kind, .ns = holder->ns};
        if (rec_holder_has_thread(holder->kind))
            copy->holders[i].task = task_table_see(report->tasks, holder->thread, wait->start_ns);
    }
    return copy;
}

static void add_wait(void *context, const struct rec_wait *wait)
{
    struct sched_report *report = context;
    if (!view_has_thread(report->view, wait->thread) || !view_has_wait(report->view, wait))
        return;
    struct sched_thread *thread = thread_of(report, wait->thread, wait->start_ns);
    uint64_t ns = wait->end_ns - wait->start_ns;
    thread->waits.longest_ns = MAX(thread->waits.longest_ns, ns);

    GPtrArray *worst = report->worst_waits;
    unsigned rank = worst->len;
    while (rank && ((struct sched_wait *)worst->pdata[rank - 1])->ns < ns)
        rank--;
    if (rank == SCHED_WORST_WAITS)
        return;
    g_ptr_array_insert(worst, (int)rank, copy_wait(report, wait, thread->task));
    if (worst->len > SCHED_WORST_WAITS)
        g_ptr_array_set_size(worst, SCHED_WORST_WAITS);
}

static void add_cpu_activity(void *context, const struct rec_cpu_activity *activity)
{
    struct sched_report *report = context;
    const struct view *view = report->view;
    uint64_t start = activity->start_ns, end = activity->end_ns;
    if (!view_overlaps(view, start, end))
        return;
    void *number = GUINT_TO_POINTER(activity->cpu);
    struct sched_cpu *cpu = g_hash_table_lookup(report->cpus_by_number, number);
    if (!cpu) {
        cpu = g_new0(struct sched_cpu, 1);
        cpu->cpu = activity->cpu;
        g_hash_table_insert(report->cpus_by_number, number, cpu);
        g_ptr_array_add(report->cpus, cpu);
    }
    cpu->busy_ns += view_prorate(view, start, end, activity->busy_ns);
    cpu->outside_ns += view_prorate(view, start, end, activity->outside_ns);
    cpu->idle_ns += view_prorate(view, start, end, activity->idle_ns);
    cpu->unknown_ns += view_prorate(view, start, end, activity->unknown_ns);
    cpu->switches += view_prorate(view, start, end, activity->switches);
}

static void add_gap(void *context, const struct rec_gap *gap)
{
    struct sched_report *report = context;
    if (!view_overlaps(report->view, gap->start_ns, gap->end_ns) ||
        report->gap_count++ >= SCHED_GAPS)
        return;
    struct sched_gap copy = {gap->cpu, view_wall_clock(report->view, gap->start_ns),
                             gap->end_ns - gap->start_ns};
    g_array_append_val(report->gaps, copy);
}

void sched_report_add(struct sched_report *report, const struct view *view)
{
    static const struct rec_visitor visitor = {
        .wait = add_wait,
        .cpu_activity = add_cpu_activity,
        .gap = add_gap,
    };
    if (!recording_header(view->recording)->sched)
        return;
    range_extend(&report->covered, view_covered(view));
    report->view = view;
    task_table_begin(report->tasks, view);
    view_visit_activities(view, add_activity, report);
    recording_visit(view->recording, &visitor, report);
}

static int compare_threads(const void *left, const void *right)
{
    const struct sched_thread *a = *(void *const *)left, *b = *(void *const *)right;
    int order = order_of(b->wait_ns, a->wait_ns) ?: order_of(b->run_ns, a->run_ns);
    return order ?: order_of(a->task->tid, b->task->tid);
}

static int compare_cpus(const void *left, const void *right)
{
    const struct sched_cpu *a = *(void *const *)left, *b = *(void *const *)right;
    return order_of(a->cpu, b->cpu);
}

void sched_report_finish(struct sched_report *report)
{
    g_ptr_array_sort(report->threads, compare_threads);
    g_ptr_array_sort(report->cpus, compare_cpus);
    for (unsigned i = 0; i < report->threads->len; i++) {
        struct sched_thread *thread = report->threads->pdata[i];
        /* A throttled wait that began before the range is charged whole where it ends. */
        thread->throttled_ns = MIN(thread->throttled_ns, thread->wait_ns);
        const struct histogram *waits = &thread->waits;
        for (uint32_t at = 0; at < waits->bucket_count; at++)
            histogram_add(&report->waits, waits->buckets[at].bucket, waits->buckets[at].count);
        report->waits.longest_ns =
            MAX(report->waits.longest_ns, histogram_percentile_ns(waits, 100));
    }
}

const char *sched_holder_name(const struct sched_holder *holder)
{
    return label_holder(holder->kind) ?: holder->task->name;
}
