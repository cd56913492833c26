#include "jit/jvm_attach.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/owned_file.h"
#include "base/text.h"
#include "jit/jvm_checks.h"

enum {
    LISTENER_POLL_MS = 5
};

struct attach {
    const struct jvm_target *target;
    int pidfd;
    int tmp_fd;
    int64_t deadline_ns;
};

struct identity {
    uid_t uid;
    gid_t gid;
    int dumpable;
};

/* The system calls change one thread, where libc's functions change all. */
static struct identity become(uid_t uid, gid_t gid)
{
    struct identity own = {geteuid(), getegid(), prctl(PR_GET_DUMPABLE)};
    if (gid != own.gid)
        syscall(SYS_setresgid, -1, gid, -1);
    if (uid != own.uid)
        syscall(SYS_setresuid, -1, uid, -1);
    return own;
}

static void restore(const struct identity *own)
{
    if ((geteuid() != own->uid && syscall(SYS_setresuid, -1, own->uid, -1) < 0) ||
        (getegid() != own->gid && syscall(SYS_setresgid, -1, own->gid, -1) < 0))
        abort();
    prctl(PR_SET_DUMPABLE, own->dumpable);
}

#define auto_identity __attribute__((cleanup(restore), unused))

static bool wait_for(const struct attach *attach, int fd, int64_t at_most_ms)
{
    int64_t left_ms = (attach->deadline_ns - clock_ns(CLOCK_MONOTONIC)) / NS_PER_MS + 1;
    struct pollfd event = {.fd = fd, .events = POLLIN};
    return poll(&event, 1, (int)CLAMP(left_ms, 0, at_most_ms)) > 0;
}

static bool in_time(const struct attach *attach, GError **error)
{
    return clock_ns(CLOCK_MONOTONIC) < attach->deadline_ns ||
           fail(error, ETIMEDOUT, "JVM %d did not answer in time", attach->target->pid);
}

/* Leaves *socket_fd at -1 if nothing listens. */
static bool connect_listener(const struct attach *attach, int *socket_fd, GError **error)
{
    const struct jvm_target *target = attach->target;
    g_autofree char *name = g_strdup_printf(".java_pid%d", target->inner_pid);
    struct stat status;
    auto_fd int path_fd = path_in_root(attach->tmp_fd, name, &status);
    if (path_fd < 0)
        return true;
    if (!S_ISSOCK(status.st_mode) || status.st_uid != target->uid)
        return fail(error, EPERM, "JVM %d: /tmp/%s is not its socket; remove it", target->pid,
                    name);

    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", path_fd);
    auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return errno == ECONNREFUSED || fail(error, errno, "JVM %d: cannot connect to /tmp/%s: %s",
                                             target->pid, name, g_strerror(errno));
    struct ucred peer;
    socklen_t length = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) < 0 || peer.pid != target->pid)
        return fail(error, EPERM, "JVM %d: another process listens on /tmp/%s", target->pid, name);
    *socket_fd = g_steal_fd(&fd);
    return true;
}

static bool signal_and_connect(const struct attach *attach, int *socket_fd, GError **error)
{
    pid_t pid = attach->target->pid;
    if (syscall(SYS_pidfd_send_signal, attach->pidfd, SIGQUIT, NULL, 0) < 0)
        return fail(error, errno, "JVM %d: cannot signal it: %s", pid, g_strerror(errno));
    while (*socket_fd < 0) {
        if (!in_time(attach, error))
            return false;
        if (wait_for(attach, attach->pidfd, LISTENER_POLL_MS))
            return fail(error, ESRCH, "JVM %d has exited", pid);
        if (!connect_listener(attach, socket_fd, error))
            return false;
    }
    return true;
}

/* With no trigger file of its own user's, the JVM answers SIGQUIT by printing its threads. */
static bool start_listener(const struct attach *attach, int *socket_fd, GError **error)
{
    const struct jvm_target *target = attach->target;
    if (!jvm_check_signal(target, error))
        return false;
    auto_identity struct identity own = become(target->uid, target->gid);
    g_autofree char *name = g_strdup_printf(".attach_pid%d", target->inner_pid);
    struct stat status;
    bool created = mknodat(attach->tmp_fd, name, S_IFREG | 0600, 0) == 0;
    if (!created && errno != EEXIST)
        return fail(error, errno, "JVM %d: cannot create /tmp/%s: %s", target->pid, name,
                    g_strerror(errno));
    if (!created && (fstatat(attach->tmp_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
                     owned_file_refusal(&status, target->uid)))
        return fail(error, EPERM, "JVM %d: /tmp/%s is not its own; remove it", target->pid, name);
    bool connected = signal_and_connect(attach, socket_fd, error);
    if (created)
        unlinkat(attach->tmp_fd, name, 0);
    return connected;
}

static bool connect_as_its_user(const struct attach *attach, int *socket_fd, GError **error)
{
    auto_identity struct identity own = become(attach->target->uid, attach->target->gid);
    return connect_listener(attach, socket_fd, error);
}

/* The reply is a status line, then the command's output, which is empty if all went well. */
static bool ask(const struct attach *attach, int socket_fd, GError **error)
{
    static const char request[] = "1\0jcmd\0Compiler.perfmap\0\0";
    pid_t pid = attach->target->pid;
    if (send(socket_fd, request, sizeof request, MSG_NOSIGNAL) != sizeof request)
        return fail(error, EPERM, "JVM %d hung up: profd needs CAP_SETUID and CAP_SETGID", pid);
    char reply[256] = "";
    size_t length = 0;
    for (ssize_t got = 1; got > 0 && length < sizeof reply - 1;) {
        if (!in_time(attach, error))
            return false;
        if (wait_for(attach, socket_fd, INT_MAX)) {
            got = read(socket_fd, reply + length, sizeof reply - 1 - length);
            length += (size_t)MAX(got, 0);
        }
    }
    if (g_str_has_prefix(reply, "0\n") && !strstr(reply, "Exception"))
        return true;
    g_autofree char *text = text_printable(g_strdelimit(g_strchomp(reply), "\n", ' '));
    return fail(error, ENOTSUP, "JVM %d wrote no map, which takes JDK 17 or later: it said \"%s\"",
                pid, text);
}

/* The JVM would write through a link, and hang on a FIFO with its compilers locked out. */
static bool check_map_path(const struct attach *attach, GError **error)
{
    const struct jvm_target *target = attach->target;
    g_autofree char *name = g_strdup_printf("perf-%d.map", target->inner_pid);
    struct stat status;
    if (fstatat(attach->tmp_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return true;
    const char *refusal = owned_file_refusal(&status, target->uid);
    return !refusal ||
           fail(error, EPERM, "JVM %d: /tmp/%s %s; remove it", target->pid, name, refusal);
}

bool jvm_request_perf_map(const struct jvm_target *target, int64_t timeout_ns, GError **error)
{
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + timeout_ns;
    /* Opened before the checks: if the pid is reused after this, the signal reaches nobody. */
    auto_fd int pidfd = (int)syscall(SYS_pidfd_open, target->pid, 0);
    if (pidfd < 0)
        return fail(error, errno, "process %d: %s", target->pid, g_strerror(errno));
    if (!jvm_check_identity(target, error))
        return false;
    struct stat status;
    auto_fd int tmp_fd = path_in_root(target->root_fd, "/tmp/.", &status);
    if (tmp_fd < 0)
        return fail(error, errno, "JVM %d: cannot open its /tmp: %s", target->pid,
                    g_strerror(errno));

    const struct attach attach = {target, pidfd, tmp_fd, deadline_ns};
    auto_fd int socket_fd = -1;
    return check_map_path(&attach, error) && connect_as_its_user(&attach, &socket_fd, error) &&
           (socket_fd >= 0 || start_listener(&attach, &socket_fd, error)) &&
           ask(&attach, socket_fd, error);
}
