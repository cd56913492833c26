#include "control/client.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"

enum {
    REPLY_MAX = 16 << 20,
    RETRY_US = 20000,
};

json_object *control_request_new(const char *command)
{
    json_object *request = json_object_new_object();
    json_set_int(request, "protocol", CONTROL_PROTOCOL);
    json_set_text(request, "command", command);
    return request;
}

/* Bounds the socket's next blocking call; SO_SNDTIMEO also covers connect(). */
static bool set_deadline(int fd, int option, int64_t deadline_ns)
{
    int64_t left_us = (deadline_ns - clock_ns(CLOCK_MONOTONIC)) / NS_PER_US;
    if (left_us <= 0) {
        errno = EAGAIN;
        return false;
    }
    struct timeval left = {left_us / G_USEC_PER_SEC, left_us % G_USEC_PER_SEC};
    return setsockopt(fd, SOL_SOCKET, option, &left, sizeof(left)) == 0;
}

/* Returns 0 or an errno value. */
static int exchange(const struct sockaddr_un *address, const char *request, int64_t deadline_ns,
                    GString *reply, struct control_fds *fds, int *connection)
{
    auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || !set_deadline(fd, SO_SNDTIMEO, deadline_ns) ||
        connect(fd, (const struct sockaddr *)address, sizeof(*address)) < 0 ||
        send(fd, request, strlen(request), MSG_NOSIGNAL) < 0)
        return errno;

    while (!reply->len || reply->str[reply->len - 1] != '\n') {
        char bytes[16384];
        if (!set_deadline(fd, SO_RCVTIMEO, deadline_ns))
            return errno;
        ssize_t size = control_receive(fd, bytes, sizeof(bytes), fds);
        if (size <= 0)
            return size ? errno : ECONNRESET;
        if (g_string_append_len(reply, bytes, size)->len > REPLY_MAX)
            return EPROTO;
    }
    *connection = g_steal_fd(&fd);
    return 0;
}

static void explain(const char *path, int code, GError **error)
{
    if (code == ENOENT || code == ECONNREFUSED)
        fail(error, code,
             "profd is not running at %s: start it with 'systemctl start profd', or name its "
             "socket with --socket",
             path);
    else if (code == EACCES || code == EPERM)
        fail(error, code, "no permission to use %s: run as root, or join the group profd", path);
    else if (code == EAGAIN)
        fail(error, ETIMEDOUT,
             "timed out after %d s waiting for profd at %s: see whether it is stopped or stuck, "
             "or read its files with --from",
             CONTROL_TIMEOUT_MS / 1000, path);
    else if (code == EPROTO)
        fail(error, code, "%s does not answer as profd does: name profd's socket with --socket",
             path);
    else
        fail(error, code, "cannot talk to profd at %s: %s", path, g_strerror(code));
}

static json_object *call(const char *path, json_object *request, struct control_fds *fds,
                         int *connection, GError **error)
{
    g_autofree char *line = g_strconcat(json_line(request), "\n", NULL);
    json_object_put(request);
    struct sockaddr_un address;
    if (!control_address(path, &address, error))
        return NULL;

    g_auto(control_fds_t) received = {0};
    g_autoptr(GString) text = g_string_new(NULL);
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + CONTROL_TIMEOUT_MS * NS_PER_MS;
    int code;
    /* A crowded daemon drops connections on which nothing has arrived yet. */
    while ((code = exchange(&address, line, deadline_ns, text, &received, connection)) ==
               ECONNRESET ||
           code == EPIPE || code == EINTR) {
        control_fds_close(&received);
        g_string_truncate(text, 0);
        g_usleep(RETRY_US);
    }

    g_autoptr(json_object) reply = code ? NULL : json_tokener_parse(text->str);
    if (!json_object_is_type(reply, json_type_object)) {
        explain(path, code ?: EPROTO, error);
        return NULL;
    }
    if (json_get_text(reply, "error")) {
        fail(error, EIO, "profd at %s: %s", path, json_get_text(reply, "error"));
        return NULL;
    }
    if (fds) {
        *fds = received;
        received.count = 0;
    }
    return g_steal_pointer(&reply);
}

json_object *control_call(const char *path, json_object *request, struct control_fds *fds,
                          GError **error)
{
    auto_fd int connection = -1;
    return call(path, request, fds, &connection, error);
}

int control_hold_rate(const char *path, uint32_t hz, GError **error)
{
    json_object *request = control_request_new("rate");
    json_set_uint(request, "hz", hz);
    auto_fd int connection = -1;
    g_autoptr(json_object) reply = call(path, request, NULL, &connection, error);
    return reply ? g_steal_fd(&connection) : -1;
}

bool control_is_held(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 0;
}
