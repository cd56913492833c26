#include "store/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/units.h"
#include "confinement.h"

enum {
    FILE_MODE = 0640,
    DIRECTORY_MODE = 0750,
    PARENT_MODE = 0755,
    RESERVE_SHARE = 20,
    RESERVE_BYTES_MAX = 256 << 20,
};

/* A profd that may not give files to the group leaves them with its own. */
static void share_with_group(int fd, gid_t group, mode_t mode)
{
    G_GNUC_UNUSED int refused = fchown(fd, -1, group);
    fchmod(fd, mode);
}

static bool cannot_use(const char *path, const char *action, GError **error)
{
    return fail(error, errno, "cannot %s the directory %s: %s; %s", action, path, g_strerror(errno),
                errno == EACCES || errno == EPERM
                    ? "let profd's user write there, or choose another with --dir"
                    : "choose another with --dir");
}

static bool open_or_create(struct directory *directory, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(directory->path);
    g_mkdir_with_parents(parent, PARENT_MODE);
    bool created = mkdir(directory->path, DIRECTORY_MODE) == 0;
    if (!created && errno != EEXIST)
        return cannot_use(directory->path, "create", error);
    directory->stream = opendir(directory->path);
    if (!directory->stream)
        return cannot_use(directory->path, "open", error);
    directory->fd = dirfd(directory->stream);
    if (!created)
        return true;
    share_with_group(directory->fd, directory->group, DIRECTORY_MODE);
    auto_fd int above = openat(directory->fd, "..", O_RDONLY | O_CLOEXEC);
    if (above >= 0)
        fsync(above);
    return true;
}

/*
 * The lock is on the directory itself, so a collector cannot take it away. flock() excludes; the
 * record lock, which on a directory can only be shared, is there to tell a rival our pid.
 */
static bool lock(const struct directory *directory, GError **error)
{
    if (flock(directory->fd, LOCK_EX | LOCK_NB) == 0) {
        fcntl(directory->fd, F_SETLK, &(struct flock){.l_type = F_RDLCK});
        return true;
    }
    if (errno != EWOULDBLOCK)
        return cannot_use(directory->path, "lock", error);

    struct flock holder = {.l_type = F_WRLCK};
    fcntl(directory->fd, F_GETLK, &holder);
    g_autofree char *pid = holder.l_pid > 0 ? g_strdup_printf(" (pid %d)", holder.l_pid) : NULL;
    return fail(error, EBUSY,
                "the directory %s is in use by another profd%s; stop that one, or choose another "
                "directory with --dir",
                directory->path, pid ? pid : "");
}

static bool is_full(int cause)
{
    return cause == ENOSPC || cause == EDQUOT;
}

/* A full disk passes: retention, or someone else, may make room. */
static bool check_writable(const struct directory *directory, GError **error)
{
    const struct file_name probe = {".profd-probe"};
    directory_remove(directory, probe, NULL);
    auto_fd int fd = directory_create(directory, probe);
    if (fd < 0 && !is_full(errno))
        return cannot_use(directory->path, "write to", error);
    directory_remove(directory, probe, NULL);
    return true;
}

struct directory *directory_open(const char *path, GError **error)
{
    struct directory *directory = g_new0(struct directory, 1);
    directory->path = g_strdup(path);
    for (size_t end = strlen(path); end > 1 && path[end - 1] == '/'; end--)
        directory->path[end - 1] = '\0';
    directory->group = readers_group();
    if (open_or_create(directory, error) && lock(directory, error) &&
        check_writable(directory, error))
        return directory;
    directory_close(directory);
    return NULL;
}

void directory_close(struct directory *directory)
{
    if (directory->stream)
        closedir(directory->stream);
    g_free(directory->path);
    g_free(directory);
}

bool directory_fail(const struct directory *directory, const char *action, struct file_name name,
                    GError **error)
{
    int cause = errno;
    const char *remedy = "";
    struct stat self;
    if (cause == ENOSPC) {
        g_autofree char *reserve = format_size(directory_space(directory).reserve);
        return fail(error, cause, "cannot %s %s/%s: %s; free some space (profd leaves %s unused)",
                    action, directory->path, name.text, g_strerror(cause), reserve);
    }
    if (cause == EDQUOT)
        remedy = "; free some space, or lower retain-size";
    else if (cause == EROFS)
        remedy = "; remount it for writing";
    else if (fstat(directory->fd, &self) == 0 && self.st_nlink == 0)
        remedy = "; the directory was removed, so restart profd";
    return fail(error, cause, "cannot %s %s/%s: %s%s", action, directory->path, name.text,
                g_strerror(cause), remedy);
}

int directory_create(const struct directory *directory, struct file_name name)
{
    int fd = openat(directory->fd, name.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0)
        share_with_group(fd, directory->group, FILE_MODE);
    return fd;
}

int directory_open_file(const struct directory *directory, struct file_name name, int access)
{
    return openat(directory->fd, name.text, access | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

bool directory_has(const struct directory *directory, struct file_name name)
{
    struct stat file;
    return fstatat(directory->fd, name.text, &file, AT_SYMLINK_NOFOLLOW) == 0;
}

bool directory_rename(const struct directory *directory, struct file_name from, struct file_name to,
                      GError **error)
{
    if (renameat2(directory->fd, from.text, directory->fd, to.text, RENAME_NOREPLACE) == 0)
        return true;
    /* NFS and 9p refuse the flag, but only once the kernel has found the name free. */
    if (errno == EINVAL && renameat(directory->fd, from.text, directory->fd, to.text) == 0)
        return true;
    return directory_fail(directory, "publish", to, error);
}

bool directory_remove(const struct directory *directory, struct file_name name, GError **error)
{
    return unlinkat(directory->fd, name.text, 0) == 0 || errno == ENOENT ||
           directory_fail(directory, "remove", name, error);
}

bool directory_sync(const struct directory *directory)
{
    return fsync(directory->fd) == 0 || errno == EINVAL;
}

struct disk_space directory_space(const struct directory *directory)
{
    struct statvfs disk;
    if (fstatvfs(directory->fd, &disk) < 0 || !disk.f_blocks)
        return (struct disk_space){.size = INT64_MAX, .free = INT64_MAX};
    uint64_t size = disk.f_blocks * disk.f_frsize;
    return (struct disk_space){size, disk.f_bavail * disk.f_frsize,
                               MIN(size / RESERVE_SHARE, RESERVE_BYTES_MAX)};
}

bool directory_has_room(const struct directory *directory, uint64_t bytes)
{
    struct disk_space space = directory_space(directory);
    if (space.free >= space.reserve + bytes)
        return true;
    errno = ENOSPC;
    return false;
}

bool directory_has_window(const struct directory *directory, struct window_name window)
{
    for (int kind = 0; file_kinds[kind].suffix; kind++)
        for (int form = 0; form < FORM_COUNT; form++)
            if (file_has_form(kind, form) &&
                directory_has(directory, file_name(window, kind, form)))
                return true;
    return false;
}
