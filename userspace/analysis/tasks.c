#include "analysis/tasks.h"

#include "analysis/labels.h"
#include "base/intern.h"

struct entry {
    struct task task;
    int64_t seen_ns;
    uint32_t view, definition; /* where its names came from */
};

struct identity {
    uint64_t start_ns;
    uint32_t boot, id;
};

struct task_table {
    enum task_kind kind;
    struct intern *boots, *identities;
    GPtrArray *entries;  /* in the order of identities */
    GHashTable *id_uses; /* id -> count */
    GStringChunk *strings;

    const struct view *view;
    uint32_t views, boot;
    GPtrArray *by_definition;
};

struct task_table *task_table_new(enum task_kind kind)
{
    struct task_table *table = g_new0(struct task_table, 1);
    table->kind = kind;
    table->boots = intern_new(INTERN_ANY_SIZE);
    table->identities = intern_new(sizeof(struct identity));
    table->entries = g_ptr_array_new_with_free_func(g_free);
    table->id_uses = g_hash_table_new(NULL, NULL);
    table->strings = g_string_chunk_new(4096);
    table->by_definition = g_ptr_array_new();
    return table;
}

void task_table_free(struct task_table *table)
{
    if (!table)
        return;
    intern_free(table->boots);
    intern_free(table->identities);
    g_ptr_array_unref(table->entries);
    g_hash_table_unref(table->id_uses);
    g_string_chunk_free(table->strings);
    g_ptr_array_unref(table->by_definition);
    g_free(table);
}

void task_table_begin(struct task_table *table, const struct view *view)
{
    table->view = view;
    table->views++;
    table->boot = view_boot(view, table->boots);
    g_ptr_array_set_size(table->by_definition, 0);
}

static struct entry *find_entry(struct task_table *table, const struct rec_thread *thread)
{
    struct identity identity = {thread->start_ns, table->boot, thread->tid};
    if (table->kind == TASK_PROCESS)
        identity = (struct identity){thread->process_start_ns, table->boot, thread->pid};
    uint32_t number = intern_add(table->identities, &identity);
    if (number > table->entries->len) {
        void *id = GUINT_TO_POINTER(identity.id);
        uint32_t uses = GPOINTER_TO_UINT(g_hash_table_lookup(table->id_uses, id));
        g_hash_table_insert(table->id_uses, id, GUINT_TO_POINTER(uses + 1));
        struct entry entry = {
            .task = {.number = number, .pid = thread->pid, .tid = identity.id, .namesakes = uses},
            .seen_ns = INT64_MIN,
        };
        g_ptr_array_add(table->entries, g_memdup2(&entry, sizeof(entry)));
    }
    return table->entries->pdata[number - 1];
}

static const char *keep(struct task_table *table, const char *text)
{
    return text ? g_string_chunk_insert_const(table->strings, text) : NULL;
}

static void take_names(struct task_table *table, struct entry *entry, uint32_t definition)
{
    const struct rec_thread *thread = recording_thread(table->view->recording, definition);
    const struct rec_cgroup *cgroup = recording_cgroup(table->view->recording, thread->cgroup);
    g_autofree char *container = label_container(cgroup);
    entry->task.name =
        keep(table, label_name(table->kind == TASK_PROCESS ? thread->process_name : thread->name));
    entry->task.cgroup = keep(table, cgroup->path);
    entry->task.unit = keep(table, cgroup->unit);
    entry->task.container = keep(table, container);
    entry->view = table->views;
    entry->definition = definition;
}

const struct task *task_table_see(struct task_table *table, uint32_t thread, uint64_t time_ns)
{
    if (thread >= table->by_definition->len)
        g_ptr_array_set_size(table->by_definition, (int)thread + 1);
    void **slot = &table->by_definition->pdata[thread];
    if (!*slot)
        *slot = find_entry(table, recording_thread(table->view->recording, thread));

    /* A name can come back, so the definition with the highest number need not be the latest. */
    struct entry *entry = *slot;
    int64_t seen_ns = view_wall_clock(table->view, time_ns);
    if (seen_ns >= entry->seen_ns) {
        entry->seen_ns = seen_ns;
        if (entry->view != table->views || entry->definition != thread)
            take_names(table, entry, thread);
    }
    return &entry->task;
}
