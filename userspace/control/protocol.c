#include "control/protocol.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

union fd_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(CONTROL_FDS_MAX * sizeof(int))];
};

void control_fds_close(struct control_fds *fds)
{
    while (fds->count)
        close(fds->fd[--fds->count]);
}

bool control_address(const char *path, struct sockaddr_un *address, GError **error)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (!*path)
        return fail(error, EINVAL, "the socket's path is empty");
    if (g_strlcpy(address->sun_path, path, sizeof(address->sun_path)) >= sizeof(address->sun_path))
        return fail(error, ENAMETOOLONG,
                    "socket %s: the path is too long; choose one of at most %zu bytes", path,
                    sizeof(address->sun_path) - 1);
    return true;
}

ssize_t control_send(int socket, const char *bytes, size_t size, struct control_fds *fds)
{
    union fd_space space = {.bytes = {0}};
    struct iovec data = {(void *)bytes, size};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    if (fds->count) {
        size_t length = fds->count * sizeof(int);
        space.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(length), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&space.header), fds->fd, length);
        message.msg_control = &space;
        message.msg_controllen = CMSG_SPACE(length);
    }
    ssize_t sent = sendmsg(socket, &message, MSG_NOSIGNAL);
    if (sent > 0)
        control_fds_close(fds);
    return sent;
}

ssize_t control_receive(int socket, void *bytes, size_t size, struct control_fds *fds)
{
    union fd_space space;
    struct iovec data = {bytes, size};
    struct msghdr message = {
        .msg_iov = &data,
        .msg_iovlen = 1,
        .msg_control = &space,
        .msg_controllen = CMSG_LEN((CONTROL_FDS_MAX - fds->count) * sizeof(int)),
    };
    ssize_t received = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    if (received < 0)
        return received;
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        size_t length = header->cmsg_len - CMSG_LEN(0);
        memcpy(&fds->fd[fds->count], CMSG_DATA(header), length);
        fds->count += length / sizeof(int);
    }
    if (message.msg_flags & MSG_CTRUNC) {
        errno = EMFILE;
        return -1;
    }
    return received;
}

struct ucred control_peer(int connection)
{
    struct ucred peer = {.uid = (uid_t)-1, .gid = (gid_t)-1};
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    return peer;
}

int64_t control_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? (int64_t)status.st_ino : 0;
}
