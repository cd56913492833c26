#include "process/roots.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/fd.h"

#define HOLD_NS NS_PER_S

struct root {
    int namespace_fd; /* without it, the mounts below the root would go with the last process */
    int fd;
    uint64_t used_ns;
};

struct roots {
    GMutex lock;
    GHashTable *held;
    uint64_t most_of_programs; /* so that they leave descriptors for the files that they are for */
    struct root *found;        /* a living process's own, which a chroot may have moved */
};

static void root_free(void *data)
{
    struct root *root = data;
    close_fd(&root->namespace_fd);
    close_fd(&root->fd);
    g_free(root);
}

struct roots *roots_new(void)
{
    struct roots *roots = g_new0(struct roots, 1);
    g_mutex_init(&roots->lock);
    roots->most_of_programs = descriptors_for_keeping() / 8;
    roots->held = g_hash_table_new_full(NULL, NULL, NULL, root_free);
    return roots;
}

void roots_free(struct roots *roots)
{
    if (!roots)
        return;
    g_clear_pointer(&roots->found, root_free);
    g_hash_table_unref(roots->held);
    g_mutex_clear(&roots->lock);
    g_free(roots);
}

static struct root *open_root(uint32_t pid, uint32_t mount_namespace)
{
    char path[64];
    (void)g_snprintf(path, sizeof(path), "/proc/%u/root", pid);
    auto_fd int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    (void)g_snprintf(path, sizeof(path), "/proc/%u/ns/mnt", pid);
    auto_fd int namespace_fd = fd < 0 ? -1 : open(path, O_PATH | O_CLOEXEC);
    struct stat namespace;
    if (namespace_fd < 0 || fstat(namespace_fd, &namespace) || namespace.st_ino != mount_namespace)
        return NULL;
    struct root root = {g_steal_fd(&namespace_fd), g_steal_fd(&fd), 0};
    return g_memdup2(&root, sizeof(root));
}

static struct root *keep(struct root *root)
{
    if (root && !descriptors_may_keep(MAX(root->namespace_fd, root->fd)))
        g_clear_pointer(&root, root_free);
    return root;
}

/* Opens it through the first of those processes that is in the namespace, unless key has one. */
static struct root *hold_as(struct roots *roots, uint64_t key, const struct sample_record *sample,
                            const uint32_t *inside, size_t count)
{
    struct root *root = g_hash_table_lookup(roots->held, GSIZE_TO_POINTER(key));
    for (size_t i = 0; !root && i < count; i++)
        if ((root = keep(open_root(inside[i], sample->mount_namespace))))
            g_hash_table_insert(roots->held, GSIZE_TO_POINTER(key), root);
    if (root)
        root->used_ns = MAX(root->used_ns, sample->header.time_ns);
    return root;
}

/*
 * A container changes its root before it runs its program, so each program has its own; that of its
 * namespace is for one that has gone already. Only roots_expire() frees what this returns.
 */
static struct root *hold(struct roots *roots, const struct sample_record *sample)
{
    const struct task_info *task = &sample->task;
    const uint32_t inside[] = {task->tid, task->pid, task->parent_pid, (uint32_t)getpid()};
    uint64_t program = hash_word(hash_word(sample->mount_namespace, task->process_start_ns),
                                 (uint64_t)task->pid << 32 | (uint32_t)sample->instance.exec_count);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&roots->lock);
    bool has_room = g_hash_table_size(roots->held) < roots->most_of_programs;
    struct root *own = hold_as(roots, program, sample, inside, has_room ? 1 : 0);
    struct root *shared =
        hold_as(roots, sample->mount_namespace, sample, inside, G_N_ELEMENTS(inside));
    return own ? own : shared;
}

void roots_hold(struct roots *roots, const struct sample_record *sample)
{
    hold(roots, sample);
}

int roots_find(struct roots *roots, const struct sample_record *sample)
{
    g_clear_pointer(&roots->found, root_free);
    roots->found = open_root(sample->task.tid, sample->mount_namespace);
    const struct root *held = hold(roots, sample);
    const struct root *root = roots->found ? roots->found : held;
    return root ? root->fd : -1;
}

void roots_expire(struct roots *roots, uint64_t now_ns)
{
    g_clear_pointer(&roots->found, root_free);
    /* They are closed after the lock is released: ending a namespace takes a while. */
    g_autoptr(GPtrArray) expired = g_ptr_array_new_with_free_func(root_free);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&roots->lock);
    GHashTableIter each;
    g_hash_table_iter_init(&each, roots->held);
    for (void *root; g_hash_table_iter_next(&each, NULL, &root);) {
        if (((struct root *)root)->used_ns + HOLD_NS < now_ns) {
            g_ptr_array_add(expired, root);
            g_hash_table_iter_steal(&each);
        }
    }
}
