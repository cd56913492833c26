#include "process/mapped_file.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/owned_file.h"
#include "process/procfs.h"

static bool is_mapped_inode(int fd, const struct mapping *mapping, struct stat *status)
{
    if (fd < 0 || fstat(fd, status) < 0 || !S_ISREG(status->st_mode))
        return false;
    if (status->st_dev == mapping->device)
        return status->st_ino == mapping->inode;
    /* These report one device in a mapping and another in stat; overlays also tag inode numbers. */
    struct statfs filesystem;
    return (uint32_t)status->st_ino == (uint32_t)mapping->inode && fstatfs(fd, &filesystem) == 0 &&
           (filesystem.f_type == OVERLAYFS_SUPER_MAGIC || filesystem.f_type == BTRFS_SUPER_MAGIC);
}

bool mapped_file_has_changed(const struct stat *status, const struct mapping *mapping)
{
    if (mapping->kind == MAPPING_JITDUMP)
        return false;
    int64_t age_ns = clock_ns(CLOCK_MONOTONIC) - (int64_t)mapping->mapped_ns;
    return status->st_ctim.tv_sec * NS_PER_S + status->st_ctim.tv_nsec >
           clock_ns(CLOCK_REALTIME) - age_ns;
}

/* As O_PATH, so that a FIFO or a device in the file's place is never opened. */
static int locate(const struct mapping *mapping, uint32_t tid, int root_fd, struct stat *status)
{
    char path[96];
    (void)g_snprintf(path, sizeof(path), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid,
                     mapping->start, mapping->end);
    auto_fd int fd = open(path, O_PATH | O_CLOEXEC);
    if (is_mapped_inode(fd, mapping, status))
        return g_steal_fd(&fd);

    /* /proc gives paths from profd's root, and the kernel's records from the process's. */
    auto_fd int own_root_fd = open("/", O_PATH | O_CLOEXEC);
    const int roots[] = {root_fd, own_root_fd};
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    for (size_t i = 0; i < G_N_ELEMENTS(roots); i++) {
        close_fd(&fd);
        fd = (int)syscall(SYS_openat2, roots[i], mapping->path, &how, sizeof(how));
        if (is_mapped_inode(fd, mapping, status) && !mapped_file_has_changed(status, mapping) &&
            (roots[i] == root_fd || status->st_dev == mapping->device))
            return g_steal_fd(&fd);
    }
    return -1;
}

struct open_job {
    struct mapping mapping;
    uint32_t tid;
    int root_fd, fd;
    struct mapped_file_facts facts;
    GError *error;
};

static void open_file(void *data)
{
    struct open_job *job = data;
    const char *path = job->mapping.path;
    auto_fd int place = locate(&job->mapping, job->tid, job->root_fd, &job->facts.status);
    if (place < 0)
        fail(&job->error, ENOENT, "%s was gone or changed before it could be read", path);
    else if ((job->fd = reopen_for_reading(place)) < 0)
        fail(&job->error, errno, "cannot open %s: %s", path, g_strerror(errno));
    else if (!descriptors_may_keep(job->fd))
        fail(&job->error, EMFILE, "%s cannot be kept open; raise `descriptors`", path);
    if (job->error)
        close_fd(&job->fd);
    char magic[SELFMAG];
    job->facts.is_elf =
        pread(job->fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

static void job_free(void *data)
{
    struct open_job *job = data;
    g_ref_string_release(job->mapping.path);
    close_fd(&job->root_fd);
    close_fd(&job->fd);
    g_clear_error(&job->error);
    g_free(job);
}

int mapped_file_open(struct errands *errands, const struct mapping *mapping, uint32_t tid,
                     int root_fd, struct mapped_file_facts *facts, GError **error)
{
    struct open_job *job = g_new(struct open_job, 1);
    *job = (struct open_job){
        .mapping = *mapping, .tid = tid, .root_fd = fcntl(root_fd, F_DUPFD_CLOEXEC, 0), .fd = -1};
    g_ref_string_acquire(mapping->path);
    if (!errands_run(errands, open_file, job, job_free)) {
        fail(error, ETIMEDOUT, "cannot open %s: its process or filesystem does not answer",
             mapping->path);
        return -1;
    }
    int fd = g_steal_fd(&job->fd);
    *facts = job->facts;
    if (job->error)
        g_propagate_error(error, g_steal_pointer(&job->error));
    job_free(job);
    return fd;
}

int mapped_file_open_vdso(GError **error)
{
    uint64_t stack_start;
    g_autoptr(mappings_t) own = procfs_read_mappings(getpid(), &stack_start);
    const struct mapping *vdso = own ? mappings_find(own, getauxval(AT_SYSINFO_EHDR)) : NULL;
    auto_fd int fd = memfd_create("vdso", MFD_CLOEXEC);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the mapping is this process's own
    if (vdso && fd >= 0 && write(fd, (const void *)vdso->start, vdso->end - vdso->start) > 0)
        return g_steal_fd(&fd);
    fail(error, errno, "cannot copy the vDSO: %s", g_strerror(errno));
    return -1;
}
