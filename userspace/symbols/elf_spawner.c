#include "symbols/elf_spawner.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/sanitizer.h"
#include "symbols/elf_protocol.h"
#include "symbols/fd_passing.h"

struct elf_spawner {
    uint64_t memory_bytes;
    int callers_end, threads_end;
    int failure; /* an errno, if there is no thread to ask */
    GThread *thread;
};

struct answer {
    int code;
    pid_t pid;
};

/* Returns 0 or an errno. */
static int spawn(int socket, uint64_t memory_bytes, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, ELF_CHILD_SOCKET);
    posix_spawn_file_actions_addclosefrom_np(&actions, ELF_CHILD_SOCKET + 1);
    posix_spawn_file_actions_addclose(&actions, STDIN_FILENO);
    posix_spawn_file_actions_addclose(&actions, STDOUT_FILENO);
    if (!ADDRESS_SANITIZER)
        posix_spawn_file_actions_addclose(&actions, STDERR_FILENO);

    /* These reach a whole process group or unit, and the parent needs names while it finishes. */
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGHUP);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    g_autofree char *memory = g_strdup_printf("%" PRIu64, memory_bytes);
    char *arguments[] = {ELF_CHILD_NAME, memory, NULL};
    char *environment[] = {NULL};
    int result = posix_spawn(pid, "/proc/self/exe", &actions, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

static int keep_only(int socket)
{
    if (close_range(socket + 1, ~0U, CLOSE_RANGE_UNSHARE))
        return errno;
    close_range(STDERR_FILENO + 1, socket - 1, 0);
    return 0;
}

static void *serve(void *data)
{
    const struct elf_spawner *spawner = data;
    int socket = spawner->threads_end;
    /* A handler would not find its descriptors here. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);

    struct answer answer = {.code = keep_only(socket)};
    if (!send_with_fd(socket, &answer, sizeof(answer), -1) || answer.code)
        return NULL;
    for (int fd = -1; receive_with_fd(socket, &(char){0}, 1, &fd) > 0;) {
        answer.code = spawn(fd, spawner->memory_bytes, &answer.pid);
        close_fd(&fd);
        send_with_fd(socket, &answer, sizeof(answer), -1);
    }
    return NULL;
}

static struct answer await_answer(const struct elf_spawner *spawner)
{
    struct answer answer = {.code = EPIPE};
    TEMP_FAILURE_RETRY(recv(spawner->callers_end, &answer, sizeof(answer), 0));
    return answer;
}

struct elf_spawner *elf_spawner_new(uint64_t memory_bytes)
{
    struct elf_spawner *spawner = g_new(struct elf_spawner, 1);
    int ends[2] = {-1, -1};
    int failure = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) ? errno : 0;
    *spawner = (struct elf_spawner){memory_bytes, ends[0], ends[1], failure, NULL};
    if (failure)
        return spawner;
    spawner->thread = g_thread_new("profd-spawn", serve, spawner);
    spawner->failure = await_answer(spawner).code;
    close(spawner->threads_end);
    return spawner;
}

void elf_spawner_free(struct elf_spawner *spawner)
{
    shutdown(spawner->callers_end, SHUT_RDWR);
    g_clear_pointer(&spawner->thread, g_thread_join);
    close_fd(&spawner->callers_end);
    g_free(spawner);
}

int elf_spawner_spawn(struct elf_spawner *spawner, int socket, pid_t *pid)
{
    if (spawner->failure)
        return spawner->failure;
    if (!send_with_fd(spawner->callers_end, "", 1, socket))
        return errno;
    struct answer answer = await_answer(spawner);
    *pid = answer.code ? 0 : answer.pid;
    return answer.code;
}
