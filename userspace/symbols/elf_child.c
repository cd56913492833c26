#include "symbols/elf_child.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "symbols/fd_passing.h"

enum {
    START_LIMIT_MS = 30000,
    EXIT_LIMIT_MS = 1000,
    WAIT_SLICE_MS = 100,
};

struct elf_child {
    pid_t pid;
    int socket;
    uint8_t buffer[ELF_MAX_REPLY]; /* only the pages that replies reach become resident */
};

/* Time passes in slices, so that a spell in which all of profd was frozen counts as only one. */
static bool wait_readable(int socket, int64_t *left_ns)
{
    while (*left_ns > 0) {
        int64_t before = clock_ns(CLOCK_MONOTONIC);
        int ready = poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, WAIT_SLICE_MS);
        int64_t waited = clock_ns(CLOCK_MONOTONIC) - before;
        *left_ns -= MIN(waited, WAIT_SLICE_MS * NS_PER_MS);
        if (ready > 0)
            return true;
    }
    return false;
}

static enum elf_outcome receive(struct elf_child *child, int time_limit_ms, struct elf_reply *reply)
{
    int64_t left_ns = time_limit_ms * NS_PER_MS;
    struct elf_reply_header header = {0};
    size_t received = 0;
    while (received < sizeof(header) + header.size) {
        if (!wait_readable(child->socket, &left_ns))
            return ELF_HUNG;
        ssize_t size =
            recv(child->socket, child->buffer + received, ELF_MAX_REPLY - received, MSG_DONTWAIT);
        if (size <= 0)
            return ELF_CRASHED;
        received += size;
        if (received >= sizeof(header))
            memcpy(&header, child->buffer, sizeof(header));
        if (header.size > ELF_MAX_REPLY - sizeof(header))
            return ELF_CRASHED;
    }
    if (received != sizeof(header) + header.size || header.status >= ELF_STATUSES ||
        header.remark >= ELF_REMARKS)
        return ELF_CRASHED;
    *reply = (struct elf_reply){header.status, header.remark, child->buffer + sizeof(header),
                                header.size};
    return ELF_ANSWERED;
}

enum elf_outcome elf_child_ask(struct elf_child *child, const struct elf_request *request, int fd,
                               int time_limit_ms, struct elf_reply *reply)
{
    /* One request always fits in the socket, if the child has read the one before. */
    if (!send_with_fd(child->socket, request, elf_request_size(request->count), fd))
        return ELF_CRASHED;
    return receive(child, time_limit_ms, reply);
}

static bool start(struct elf_child *child, struct elf_spawner *spawner, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return fail(error, errno, "cannot connect to " ELF_CHILD_NAME ": %s", g_strerror(errno));
    child->socket = ends[0];
    int code = elf_spawner_spawn(spawner, ends[1], &child->pid);
    close(ends[1]);
    if (code)
        return fail(error, code, "cannot start " ELF_CHILD_NAME " from /proc/self/exe: %s",
                    g_strerror(code));

    /* The child's first words are the errno of entering its sandbox. */
    struct elf_reply reply;
    if (receive(child, START_LIMIT_MS, &reply) != ELF_ANSWERED || reply.size != sizeof(code))
        return fail(error, ECHILD,
                    ELF_CHILD_NAME " ended as it started; check that the unit's SystemCallFilter "
                                   "allows @system-service");
    memcpy(&code, reply.data, sizeof(code));
    return !code || fail(error, code,
                         ELF_CHILD_NAME " cannot enter its sandbox: %s; it needs a kernel with "
                                        "CONFIG_SECCOMP_FILTER",
                         g_strerror(code));
}

struct elf_child *elf_child_new(struct elf_spawner *spawner, GError **error)
{
    struct elf_child *child = g_new(struct elf_child, 1);
    child->pid = 0;
    child->socket = -1;
    if (!start(child, spawner, error))
        g_clear_pointer(&child, elf_child_free);
    return child;
}

static void *reap(void *pid)
{
    TEMP_FAILURE_RETRY(waitpid(GPOINTER_TO_INT(pid), NULL, 0));
    return NULL;
}

void elf_child_free(struct elf_child *child)
{
    if (!child)
        return;
    if (child->pid) {
        kill(child->pid, SIGKILL);
        /* Inside a stalled file system even a killed process stays, and nobody may wait for it. */
        if (poll(&(struct pollfd){.fd = child->socket}, 1, EXIT_LIMIT_MS) > 0)
            reap(GINT_TO_POINTER(child->pid));
        else
            g_thread_unref(g_thread_new("reaper", reap, GINT_TO_POINTER(child->pid)));
    }
    close_fd(&child->socket);
    g_free(child);
}

pid_t elf_child_pid(const struct elf_child *child)
{
    return child->pid;
}
