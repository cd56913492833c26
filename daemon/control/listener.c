#include "control/listener.h"

#include <errno.h>
#include <grp.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/fd.h"
#include "control/protocol.h"

static bool refuse(const char *path, const char *action, GError **error)
{
    int code = errno;
    return fail(error, code, "socket %s: cannot %s: %s; choose another path with --socket", path,
                action, g_strerror(code));
}

static bool make_parent(const char *path, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(path);
    if (g_file_test(parent, G_FILE_TEST_IS_DIR))
        return true;
    /* Whatever the umask, the group has to get through to the socket. */
    if (g_mkdir_with_parents(parent, 0755) < 0 || chmod(parent, 0755) < 0)
        return refuse(path, "create its directory", error);
    return true;
}

static bool remove_stale(const struct sockaddr_un *address, GError **error)
{
    const char *path = address->sun_path;
    struct stat file;
    if (lstat(path, &file) < 0)
        return true;
    if (!S_ISSOCK(file.st_mode))
        return fail(error, EEXIST,
                    "socket %s: the path exists and is not a socket; move that file, or choose "
                    "another path with --socket",
                    path);

    auto_fd int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return refuse(path, "see whether it is in use", error);
    if (connect(probe, (const struct sockaddr *)address, sizeof(*address)) == 0 ||
        errno == EAGAIN || errno == EPROTOTYPE)
        return fail(error, EADDRINUSE,
                    "socket %s: in use, probably by another profd; stop that one, or choose "
                    "another path with --socket",
                    path);
    if (errno != ECONNREFUSED || unlink(path) < 0)
        return refuse(path, "replace it", error);
    return true;
}

static bool set_access(const char *path, GError **error)
{
    if (chmod(path, 0660) < 0)
        return refuse(path, "set its mode", error);
    /* Only root can be expected to give a file to a group that it is not in. */
    const struct group *group = getgrnam("profd");
    if (group && lchown(path, (uid_t)-1, group->gr_gid) < 0 && geteuid() == 0)
        return refuse(path, "give it to the group profd", error);
    return true;
}

bool listener_open(struct listener *listener, const char *path, GError **error)
{
    *listener = (struct listener){.fd = -1};
    struct sockaddr_un address;
    if (!control_address(path, &address, error) || !make_parent(path, error) ||
        !remove_stale(&address, error))
        return false;

    listener->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener->fd < 0 ||
        bind(listener->fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
        lstat(path, &listener->file) < 0)
        return refuse(path, "create it", error);
    listener->path = g_strdup(path);
    /* Nobody can connect before listen(), so the mode that bind() gave it lets nobody in. */
    if (!set_access(path, error))
        return false;
    return listen(listener->fd, SOMAXCONN) == 0 || refuse(path, "listen on it", error);
}

void listener_close(struct listener *listener)
{
    struct stat file;
    if (listener->path && lstat(listener->path, &file) == 0 &&
        file.st_dev == listener->file.st_dev && file.st_ino == listener->file.st_ino)
        unlink(listener->path);
    close_fd(&listener->fd);
    g_clear_pointer(&listener->path, g_free);
}
