#include "process/roots.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fd.h"

#define HOLD_NS NS_PER_S

struct root {
    int namespace_fd; /* without it, the mounts below the root would go with the last process */
    int fd;
    uint64_t used_ns;
};

struct roots {
    GMutex lock;
    GHashTable *by_namespace;
    struct root *found; /* a living process's own, which a chroot may have moved */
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
    roots->by_namespace = g_hash_table_new_full(NULL, NULL, NULL, root_free);
    return roots;
}

void roots_free(struct roots *roots)
{
    if (!roots)
        return;
    g_clear_pointer(&roots->found, root_free);
    g_hash_table_unref(roots->by_namespace);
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

/* Only roots_expire() frees what this returns. */
static struct root *hold(struct roots *roots, const struct sample_record *sample)
{
    void *key = GUINT_TO_POINTER(sample->mount_namespace);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&roots->lock);
    struct root *root = g_hash_table_lookup(roots->by_namespace, key);
    const uint32_t inside[] = {sample->task.tid, sample->task.pid, sample->task.parent_pid,
                               (uint32_t)getpid()};
    for (size_t i = 0; !root && i < G_N_ELEMENTS(inside); i++)
        if ((root = open_root(inside[i], sample->mount_namespace)))
            g_hash_table_insert(roots->by_namespace, key, root);
    if (root)
        root->used_ns = MAX(root->used_ns, sample->header.time_ns);
    return root;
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
    g_hash_table_iter_init(&each, roots->by_namespace);
    for (void *root; g_hash_table_iter_next(&each, NULL, &root);) {
        if (((struct root *)root)->used_ns + HOLD_NS < now_ns) {
            g_ptr_array_add(expired, root);
            g_hash_table_iter_steal(&each);
        }
    }
}
