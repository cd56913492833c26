#include "analysis/lineage.h"

#include "base/order.h"

struct process {
    uint64_t start_ns;
    uint32_t boot;
    bool member;
};

struct lineage {
    /* For each pid that a member has had, the processes that had it: the others' children differ.
     */
    GHashTable *by_pid;
};

struct lineage *lineage_new(void)
{
    struct lineage *lineage = g_new0(struct lineage, 1);
    lineage->by_pid = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    return lineage;
}

void lineage_free(struct lineage *lineage)
{
    if (!lineage)
        return;
    g_hash_table_unref(lineage->by_pid);
    g_free(lineage);
}

static struct process *owner_at(const struct lineage *lineage, uint32_t boot, uint32_t pid,
                                uint64_t time_ns)
{
    GArray *processes = g_hash_table_lookup(lineage->by_pid, GUINT_TO_POINTER(pid));
    struct process *owner = NULL;
    for (unsigned i = 0; processes && i < processes->len; i++) {
        struct process *process = &g_array_index(processes, struct process, i);
        if (process->boot == boot && process->start_ns <= time_ns &&
            (!owner || process->start_ns > owner->start_ns))
            owner = process;
    }
    return owner;
}

static void note(struct lineage *lineage, uint32_t pid, struct process process)
{
    struct process *known = owner_at(lineage, process.boot, pid, process.start_ns);
    if (known && known->start_ns == process.start_ns) {
        known->member |= process.member;
        return;
    }
    GArray *processes = g_hash_table_lookup(lineage->by_pid, GUINT_TO_POINTER(pid));
    if (!processes && process.member) {
        processes = g_array_new(false, false, sizeof(process));
        g_hash_table_insert(lineage->by_pid, GUINT_TO_POINTER(pid), processes);
    }
    if (processes)
        g_array_append_val(processes, process);
}

void lineage_add_root(struct lineage *lineage, uint32_t boot, uint32_t pid, uint64_t start_ns)
{
    note(lineage, pid, (struct process){start_ns, boot, true});
}

static int compare_births(const void *left, const void *right)
{
    const struct rec_thread *a = *(void *const *)left, *b = *(void *const *)right;
    return order_of(a->process_start_ns, b->process_start_ns) ?: order_of(a->pid, b->pid);
}

void lineage_learn(struct lineage *lineage, uint32_t boot, const struct recording *recording)
{
    g_autoptr(GPtrArray) threads = g_ptr_array_new();
    for (uint32_t number = 1; number <= recording_thread_count(recording); number++)
        g_ptr_array_add(threads, (void *)recording_thread(recording, number));
    g_ptr_array_sort(threads, compare_births);

    for (unsigned i = 0; i < threads->len; i++) {
        const struct rec_thread *thread = threads->pdata[i];
        const struct process *parent =
            owner_at(lineage, boot, thread->parent_pid, thread->process_start_ns);
        note(lineage, thread->pid,
             (struct process){thread->process_start_ns, boot, parent && parent->member});
    }
}

bool lineage_has(const struct lineage *lineage, uint32_t boot, const struct rec_thread *thread)
{
    const struct process *process = owner_at(lineage, boot, thread->pid, thread->process_start_ns);
    return process && process->start_ns == thread->process_start_ns && process->member;
}
