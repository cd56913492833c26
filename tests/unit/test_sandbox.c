#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/sanitizer.h"
#include "symbols/sandbox.h"

enum {
    DATA_BYTES = 64 << 20
};

static bool refused(long result)
{
    return result == -1 && errno == EPERM;
}

/* Returns the number of the first thing that is not as it should be, or 0. */
static int try_everything(int own, int other)
{
    pid_t self = getpid();
    char *none[] = {NULL};
    if (sandbox_enter(own, DATA_BYTES))
        return 1;
    const int private = MAP_PRIVATE | MAP_ANONYMOUS;
    const bool as_expected[] = {
        refused(open("/dev/null", O_RDONLY)),
        refused(syscall(SYS_execve, "/bin/false", none, none)),
        refused(socket(AF_UNIX, SOCK_STREAM, 0)),
        refused(kill(self, 0)),
        refused(fork()),
        refused(write(other, "", 1)),
        refused(send(other, "", 1, 0)),
        refused((long)mmap(NULL, 1, PROT_READ | PROT_EXEC, private, -1, 0)),
        ADDRESS_SANITIZER || mmap(NULL, DATA_BYTES, PROT_WRITE, private, -1, 0) == MAP_FAILED,
        send(own, "", 1, 0) == 1,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(as_expected); i++)
        if (!as_expected[i])
            return (int)i + 2;
    return 0;
}

static void only_its_socket_is_within_reach(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    pid_t child = fork();
    if (!child)
        _exit(try_everything(ends[0], ends[1]));
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

/* Leaves behind a sandboxed child that waits for a byte, which never comes. */
static void leave_a_child(void)
{
    int ready[2];
    char byte;
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ready))
        _exit(1);
    if (fork())
        _exit(recv(ready[0], &byte, 1, 0) != 1);
    alarm(10);
    sandbox_enter(ready[1], DATA_BYTES);
    if (send(ready[1], "", 1, 0) == 1)
        recv(ready[1], &byte, 1, 0);
    _exit(1);
}

static void it_dies_with_its_parent(void **state)
{
    (void)state;
    assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1L), 0);
    pid_t parent = fork();
    if (!parent)
        leave_a_child();
    int status;
    assert_int_equal(waitpid(parent, &status, 0), parent);
    assert_true(wait(&status) > 0);
    assert_int_equal(status, SIGKILL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_its_socket_is_within_reach),
        cmocka_unit_test(it_dies_with_its_parent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
