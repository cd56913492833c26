#include "resolve/identities.h"

#include <bpf/bpf.h>
#include <string.h>

#include "base/clock.h"
#include "metrics/exposition.h"
#include "process/cgroup_labels.h"

/* A runtime writes down a container's name at about the time that it starts. */
#define FIRST_RETRY_NS (250 * NS_PER_MS)
#define LAST_RETRY_NS (60 * NS_PER_S)

struct cgroup {
    uint64_t id;
    char *path;
    struct cgroup_labels labels;
    char *metric_labels;
    uint64_t seen_ns, retry_ns;
    uint32_t number; /* in the open window; 0 if it is not in it */
    bool fading;     /* the kernel will send its path again if it is used */
};

struct identities {
    int cgroups_seen_fd;
    struct rec_writer *writer;
    GHashTable *cgroups;
    struct errands *errands;
    char *no_metric_labels;
};

static void cgroup_free(void *data)
{
    struct cgroup *cgroup = data;
    cgroup_labels_clear(&cgroup->labels);
    g_free(cgroup->metric_labels);
    g_free(cgroup->path);
    g_free(cgroup);
}

struct identities *identities_new(int cgroups_seen_fd)
{
    struct identities *identities = g_new0(struct identities, 1);
    identities->cgroups_seen_fd = cgroups_seen_fd;
    identities->cgroups = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, cgroup_free);
    identities->no_metric_labels = exposition_labels(&(struct rec_cgroup){0});
    identities->errands = errands_new(NS_PER_S);
    return identities;
}

void identities_free(struct identities *identities)
{
    if (!identities)
        return;
    g_hash_table_unref(identities->cgroups);
    g_free(identities->no_metric_labels);
    errands_free(identities->errands);
    g_free(identities);
}

/* A cgroup goes in two steps, a window apart, since the kernel may name it while it is told. */
void identities_begin_window(struct identities *identities, struct rec_writer *writer)
{
    identities->writer = writer;
    GHashTableIter each;
    g_hash_table_iter_init(&each, identities->cgroups);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        struct cgroup *cgroup = value;
        if (!cgroup->number && cgroup->fading) {
            g_hash_table_iter_remove(&each);
            continue;
        }
        cgroup->fading = !cgroup->number;
        cgroup->number = 0;
        if (cgroup->fading)
            bpf_map_delete_elem(identities->cgroups_seen_fd, &cgroup->id);
    }
}

static void read_labels(struct identities *identities, struct cgroup *cgroup)
{
    cgroup_labels_clear(&cgroup->labels);
    if (!cgroup_labels_read_in_time(identities->errands, cgroup->path, &cgroup->labels))
        cgroup->retry_ns = UINT64_MAX;
}

void identities_add_cgroup(struct identities *identities, const struct cgroup_record *record)
{
    struct cgroup *cgroup = g_hash_table_lookup(identities->cgroups, &record->id);
    if (cgroup) {
        cgroup->fading = false;
        return;
    }
    cgroup = g_new(struct cgroup, 1);
    *cgroup = (struct cgroup){
        .id = record->id,
        .path = g_strndup(record->path, MAX(strlen(record->path) - 1, 1)),
        .seen_ns = record->header.time_ns,
        .retry_ns = FIRST_RETRY_NS,
    };
    read_labels(identities, cgroup);
    g_hash_table_insert(identities->cgroups, &cgroup->id, cgroup);
}

static uint32_t cgroup_number(struct identities *identities, uint64_t id, uint64_t now_ns)
{
    struct cgroup *cgroup = g_hash_table_lookup(identities->cgroups, &id);
    if (!cgroup)
        return 0;
    struct cgroup_labels *labels = &cgroup->labels;
    if (labels->container_id && !labels->container_name && cgroup->retry_ns <= LAST_RETRY_NS &&
        now_ns >= cgroup->seen_ns + cgroup->retry_ns) {
        cgroup->retry_ns = 2 * (now_ns - cgroup->seen_ns);
        cgroup->number = 0;
        read_labels(identities, cgroup);
    }
    if (!cgroup->number) {
        struct rec_cgroup described = {
            cgroup->path,    labels->unit,     labels->container_id, labels->container_name,
            labels->pod_uid, labels->pod_name, labels->pod_namespace};
        cgroup->number = rec_writer_cgroup(identities->writer, &described);
        g_free(cgroup->metric_labels);
        cgroup->metric_labels = exposition_labels(&described);
    }
    return cgroup->number;
}

uint32_t identities_thread(struct identities *identities, const struct task_info *task,
                           uint64_t now_ns)
{
    /* Each CPU has an idle task; the interrupts that they take are all one process's. */
    static const struct task_info idle = {.name = "swapper", .process_name = "swapper"};
    uint32_t cgroup = cgroup_number(identities, task->cgroup_id, now_ns);
    if (!task->tid)
        task = &idle;
    char name[TASK_NAME_BYTES + 1] = "";
    char process_name[TASK_NAME_BYTES + 1] = "";
    memcpy(name, task->name, TASK_NAME_BYTES);
    memcpy(process_name, task->process_name, TASK_NAME_BYTES);
    struct rec_thread thread = {
        .pid = task->pid,
        .tid = task->tid,
        .parent_pid = task->parent_pid,
        .cgroup = cgroup,
        .process_start_ns = task->process_start_ns,
        .start_ns = task->start_ns,
        .process_name = process_name,
        .name = name,
        .priority = task->priority,
    };
    return rec_writer_thread(identities->writer, &thread);
}

const char *identities_metric_labels(struct identities *identities, const struct task_info *task)
{
    const struct cgroup *cgroup = g_hash_table_lookup(identities->cgroups, &task->cgroup_id);
    return cgroup && cgroup->metric_labels ? cgroup->metric_labels : identities->no_metric_labels;
}
