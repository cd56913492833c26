#include "process/roots.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fd.h"

#define HOLD_NS NS_PER_S

struct root {
    int fd;
    uint64_t used_ns;
};

struct roots {
    GHashTable *by_namespace;
};

static void root_free(void *data)
{
    struct root *root = data;
    close_fd(&root->fd);
    g_free(root);
}

struct roots *roots_new(void)
{
    struct roots *roots = g_new(struct roots, 1);
    roots->by_namespace = g_hash_table_new_full(NULL, NULL, NULL, root_free);
    return roots;
}

void roots_free(struct roots *roots)
{
    if (!roots)
        return;
    g_hash_table_unref(roots->by_namespace);
    g_free(roots);
}

static int open_root(uint32_t pid, uint32_t mount_namespace)
{
    char path[64];
    (void)g_snprintf(path, sizeof(path), "/proc/%u/root", pid);
    auto_fd int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    (void)g_snprintf(path, sizeof(path), "/proc/%u/ns/mnt", pid);
    struct stat namespace;
    if (fd < 0 || stat(path, &namespace) < 0 || namespace.st_ino != mount_namespace)
        return -1;
    return g_steal_fd(&fd);
}

int roots_find(struct roots *roots, const struct sample_record *sample)
{
    void *key = GUINT_TO_POINTER(sample->mount_namespace);
    struct root *root = g_hash_table_lookup(roots->by_namespace, key);
    int fd = open_root(sample->task.pid, sample->mount_namespace);
    const uint32_t stand_ins[] = {sample->task.tid, sample->task.parent_pid, (uint32_t)getpid()};
    for (size_t i = 0; fd < 0 && !root && i < G_N_ELEMENTS(stand_ins); i++)
        fd = open_root(stand_ins[i], sample->mount_namespace);
    if (fd >= 0) {
        root = g_new(struct root, 1);
        root->fd = fd;
        g_hash_table_insert(roots->by_namespace, key, root);
    }
    if (!root)
        return -1;
    root->used_ns = sample->header.time_ns;
    return root->fd;
}

void roots_expire(struct roots *roots, uint64_t now_ns)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, roots->by_namespace);
    for (void *root; g_hash_table_iter_next(&each, NULL, &root);)
        if (((struct root *)root)->used_ns + HOLD_NS < now_ns)
            g_hash_table_iter_remove(&each);
}
