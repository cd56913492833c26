#include "control/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "confinement.h"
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
    gid_t readers = readers_group();
    if (readers != (gid_t)-1 && lchown(path, (uid_t)-1, readers) < 0 && geteuid() == 0)
        return fail(error, errno,
                    "socket %s: cannot give it to the group profd: %s; profd needs CAP_SETGID or "
                    "CAP_CHOWN",
                    path, g_strerror(errno));
    return true;
}

bool listener_open(struct listener *listener, const char *path, GError **error)
{
    *listener = (struct listener){.fd = -1, .file_fd = -1};
    struct sockaddr_un address;
    if (!control_address(path, &address, error) || !make_parent(path, error) ||
        !remove_stale(&address, error))
        return false;

    listener->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener->fd < 0 ||
        bind(listener->fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
        (listener->file_fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC)) < 0)
        return refuse(path, "create it", error);
    listener->path = g_strdup(path);
    /* Nobody can connect before listen(), so the mode that bind() gave it lets nobody in. */
    if (!set_access(path, error))
        return false;
    return listen(listener->fd, SOMAXCONN) == 0 || refuse(path, "listen on it", error);
}

static bool has_supplementary_group(int connection, gid_t group)
{
    socklen_t size = 0;
    getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
    g_autofree gid_t *groups = g_malloc(size);
    if (getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        return false;
    for (size_t i = 0; i < size / sizeof(*groups); i++)
        if (groups[i] == group)
            return true;
    return false;
}

bool listener_admits(const struct listener *listener, int connection)
{
    struct ucred peer = control_peer(connection);
    struct stat file;
    return peer.uid == 0 || peer.uid == geteuid() ||
           (fstat(listener->file_fd, &file) == 0 &&
            (peer.gid == file.st_gid || has_supplementary_group(connection, file.st_gid)));
}

void listener_close(struct listener *listener)
{
    struct stat own, file;
    if (listener->path && fstat(listener->file_fd, &own) == 0 &&
        lstat(listener->path, &file) == 0 && file.st_dev == own.st_dev && file.st_ino == own.st_ino)
        unlink(listener->path);
    close_fd(&listener->file_fd);
    close_fd(&listener->fd);
    g_clear_pointer(&listener->path, g_free);
}
