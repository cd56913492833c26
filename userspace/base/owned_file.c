#include "base/owned_file.h"

#include <fcntl.h>
#include <glib.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "base/fd.h"

int path_in_root(int root_fd, const char *path, struct stat *status)
{
    struct open_how how = {
        .flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
    };
    auto_fd int fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof how);
    return fd >= 0 && fstat(fd, status) == 0 ? g_steal_fd(&fd) : -1;
}

const char *owned_file_refusal(const struct stat *status, uid_t uid)
{
    if (S_ISLNK(status->st_mode))
        return "is a symbolic link";
    if (!S_ISREG(status->st_mode))
        return "is not a regular file";
    if (status->st_uid != uid)
        return "belongs to another user than the process";
    if (status->st_nlink > 1)
        return "is a hard link";
    return NULL;
}

int reopen_for_reading(int path_fd)
{
    char path[32];
    g_snprintf(path, sizeof path, "/proc/self/fd/%d", path_fd);
    /* Without O_NONBLOCK, the owner's lease on the file would hold up the open. */
    return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}
