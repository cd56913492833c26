#include "symbols/fd_passing.h"

#include <string.h>
#include <sys/socket.h>

bool send_with_fd(int socket, const void *data, size_t size, int fd)
{
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size}, .msg_iovlen = 1};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = {0};
    if (fd >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof(control);
        struct cmsghdr *rights = (struct cmsghdr *)control;
        rights->cmsg_len = CMSG_LEN(sizeof(fd));
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
    }
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)size;
}

ssize_t receive_with_fd(int socket, void *data, size_t size, int *fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(*fd))];
    struct msghdr message = {.msg_iov = &(struct iovec){data, size},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    ssize_t received = recvmsg(socket, &message, 0);
    if (received > 0 && CMSG_FIRSTHDR(&message))
        memcpy(fd, CMSG_DATA((struct cmsghdr *)control), sizeof(*fd));
    return received;
}
