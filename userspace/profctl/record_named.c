#include "profctl/record_named.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/fd.h"
#include "control/protocol.h"
#include "profctl/record_summary.h"
#include "profctl/recorder.h"

/* What a client sends. The answer to the first is a summary and a descriptor, in one packet. */
enum {
    ORDER_FINISH = 'f',
    ORDER_EXIT = 'x',
};

enum {
    PACKET_MAX = 16384,
    REPORT_FD = STDERR_FILENO + 1,
};

struct collector {
    struct recorder *recorder;
    json_object *summary; /* once it is finished */
    int fd;
};

static struct sockaddr_un address_of(const char *name, const char *socket)
{
    g_autofree char *path = g_canonicalize_filename(socket, NULL);
    g_autofree char *key = g_strdup_printf("%u\n%s\n%s", geteuid(), path, name);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, key, -1);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "profctl-record-%s", digest);
    return address;
}

/* An abstract socket has no permissions. */
static bool is_own(int connection)
{
    struct ucred peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) ==
               0 &&
           peer.uid == geteuid();
}

static void send_result(struct collector *collector, int connection)
{
    g_autoptr(GError) error = NULL;
    if (!collector->summary &&
        !(collector->summary = recorder_finish(collector->recorder, &collector->fd, &error))) {
        collector->summary = json_object_new_object();
        json_set_text(collector->summary, "error", error->message);
    }
    g_auto(control_fds_t) fds = {{dup(collector->fd)}, 0};
    fds.count = fds.fd[0] >= 0;
    const char *line = json_line(collector->summary);
    control_send(connection, line, strlen(line), &fds);
}

/* Returns the connection of the client that told it to exit. */
static int collect(struct collector *collector, int listener)
{
    for (;;) {
        bool called = poll(&(struct pollfd){listener, POLLIN, 0}, 1,
                           collector->summary ? -1 : RECORDER_POLL_MS) > 0;
        if (!collector->summary)
            recorder_poll(collector->recorder);
        auto_fd int connection = called ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;
        for (char order; is_own(connection) && read(connection, &order, 1) == 1;) {
            if (order == ORDER_EXIT)
                return g_steal_fd(&connection);
            send_result(collector, connection);
        }
    }
}

static int listen_as(const char *name, const char *daemon, GError **error)
{
    struct sockaddr_un address = address_of(name, daemon);
    auto_fd int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
        listen(fd, 1) == 0)
        return g_steal_fd(&fd);
    if (errno == EADDRINUSE)
        fail(error, errno,
             "a recording named '%s' has been started already; stop or cancel it, or choose "
             "another name",
             name);
    else
        fail(error, errno, "cannot start the recording '%s': %s", name, g_strerror(errno));
    return -1;
}

/* Writes to report why it failed, or a NUL once it records. It keeps no file of its starter's. */
G_GNUC_NORETURN static void become_collector(int report, const char *name, const char *daemon,
                                             uint32_t hz)
{
    setsid();
    dup2(report, REPORT_FD);
    close_range(REPORT_FD + 1, UINT_MAX, 0);
    g_autoptr(GError) error = NULL;
    int listener = listen_as(name, daemon, &error);
    struct collector collector = {
        .recorder = listener < 0 ? NULL : recorder_start(daemon, hz, false, &error), .fd = -1};
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);
    const char *message = error ? error->message : "";
    bool heard = send(REPORT_FD, message, strlen(message) + 1, MSG_NOSIGNAL) > 0;
    close(REPORT_FD);
    int connection = heard && !error ? collect(&collector, listener) : -1;
    recorder_free(collector.recorder);
    close_fd(&listener);
    close_fd(&connection); /* last, so that the name is free when the client returns */
    _exit(0);
}

bool record_start(const char *name, const struct common_options *options, uint32_t hz,
                  GError **error)
{
    int ends[2] = {-1, -1};
    pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (child == 0) {
        close(ends[0]);
        become_collector(ends[1], name, options->socket, hz);
    }
    auto_fd int report = ends[0];
    close_fd(&ends[1]);
    char message[PACKET_MAX] = "";
    if (child < 0 || read(report, message, sizeof(message) - 1) <= 0)
        return fail(error, ECHILD, "cannot start the recording '%s': %s", name,
                    child < 0 ? g_strerror(errno) : "its process was killed");
    return !*message || fail(error, EIO, "%s", message);
}

static int connect_to(const char *name, const char *daemon, GError **error)
{
    struct sockaddr_un address = address_of(name, daemon);
    auto_fd int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        fail(error, errno,
             "no recording named '%s' is running; give the name, and the user and --socket, that "
             "it was started with",
             name);
    else if (!is_own(fd))
        fail(error, EPERM, "another user has taken the name '%s'; choose another", name);
    else
        return g_steal_fd(&fd);
    return -1;
}

static void dismiss(int connection)
{
    char order = ORDER_EXIT;
    if (send(connection, &order, 1, MSG_NOSIGNAL) == 1)
        recv(connection, &order, 1, 0);
}

bool record_stop(const char *name, const struct common_options *options, const char *path,
                 GError **error)
{
    auto_fd int connection = connect_to(name, options->socket, error);
    if (connection < 0)
        return false;
    char line[PACKET_MAX] = "";
    g_auto(control_fds_t) fds = {0};
    if (send(connection, &(char){ORDER_FINISH}, 1, MSG_NOSIGNAL) != 1 ||
        control_receive(connection, line, sizeof(line) - 1, &fds) <= 0)
        return fail(error, EPIPE, "the recording '%s' is lost: its process was killed", name);
    g_autoptr(json_object) summary = json_tokener_parse(line);
    const char *refusal = json_get_text(summary, "error") ?: fds.count ? NULL : "it sent no file";
    if (!refusal && !record_save(fds.fd[0], summary, path, options->json, error)) {
        g_prefix_error(error, "the recording '%s' is kept for another try: ", name);
        return false;
    }
    dismiss(connection);
    return !refusal || fail(error, EIO, "the recording '%s' is lost: %s", name, refusal);
}

bool record_cancel(const char *name, const struct common_options *options, GError **error)
{
    g_autoptr(GError) problem = NULL;
    auto_fd int connection = connect_to(name, options->socket, &problem);
    if (connection >= 0)
        dismiss(connection);
    return !problem || problem->code == ECONNREFUSED ||
           fail(error, problem->code, "%s", problem->message);
}
