#include "symbols/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <grp.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/sanitizer.h"

enum {
    NOBODY = 65534,
    MAX_DESCRIPTORS = 16,
};

static int set_limit(int resource, rlim_t most)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit))
        return -1;
    limit.rlim_cur = limit.rlim_max = MIN(most, limit.rlim_max);
    return setrlimit(resource, &limit);
}

static int drop_privileges(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capget, &header, held))
        return -1;

    /* Without CAP_KILL the parent could not end a child that has another uid. */
    const uint32_t needed = 1U << CAP_SETUID | 1U << CAP_SETGID | 1U << CAP_KILL;
    if ((held[0].effective & needed) == needed &&
        (setgroups(0, NULL) || setresgid(NOBODY, NOBODY, NOBODY) ||
         setresuid(NOBODY, NOBODY, NOBODY)) &&
        errno != EPERM && errno != EINVAL) /* a user namespace need not map that user */
        return -1;
    return (int)syscall(SYS_capset, &header, none);
}

static int allow_calls(scmp_filter_ctx filter, int socket)
{
    static const int always[] = {
        SCMP_SYS(brk),     SCMP_SYS(munmap),  SCMP_SYS(mremap),
        SCMP_SYS(madvise), SCMP_SYS(futex),   SCMP_SYS(sigaltstack),
        SCMP_SYS(fstat),   SCMP_SYS(close),   SCMP_SYS(clock_gettime),
        SCMP_SYS(poll),    SCMP_SYS(ppoll),   SCMP_SYS(restart_syscall),
        SCMP_SYS(pread64), SCMP_SYS(sysinfo), SCMP_SYS(exit_group),
    };
    const struct {
        int call;
        struct scmp_arg_cmp only;
    } limited[] = {
        {SCMP_SYS(mmap), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0)},
        {SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_EQ, F_GETFD, 0)},
        {SCMP_SYS(newfstatat), SCMP_A3(SCMP_CMP_EQ, AT_EMPTY_PATH, 0)}, /* glibc's fstat() */
        {SCMP_SYS(recvmsg), SCMP_A0(SCMP_CMP_EQ, socket, 0)},
        {SCMP_SYS(recvfrom), SCMP_A0(SCMP_CMP_EQ, socket, 0)},
        {SCMP_SYS(sendto), SCMP_A0(SCMP_CMP_EQ, socket, 0)},
#if ADDRESS_SANITIZER
        {SCMP_SYS(write), SCMP_A0(SCMP_CMP_EQ, STDERR_FILENO, 0)},
#endif
    };
    int result = 0;
    for (size_t i = 0; !result && i < G_N_ELEMENTS(always); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, always[i], 0);
    for (size_t i = 0; !result && i < G_N_ELEMENTS(limited); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, limited[i].call, 1, limited[i].only);
    return result;
}

static int filter_calls(int socket)
{
    /* This level loads with prctl(). Before systemd 254, @system-service forbids seccomp(). */
    seccomp_api_set(1);
    /* An error and not death, since libdw looks for files by itself and can do without them. */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    if (!filter)
        return -ENOMEM;
    int result = allow_calls(filter, socket);
    if (!result)
        result = seccomp_load(filter);
    seccomp_release(filter);
    return result;
}

int sandbox_enter(int socket, uint64_t data_bytes)
{
    /* The sanitizer's shadow memory counts as data. */
    rlim_t data = ADDRESS_SANITIZER ? RLIM_INFINITY : data_bytes;
    /* A change of user resets the death signal, so that comes afterwards. */
    if (drop_privileges() || set_limit(RLIMIT_DATA, data) || set_limit(RLIMIT_CORE, 0) ||
        set_limit(RLIMIT_NPROC, 0) || set_limit(RLIMIT_NOFILE, MAX_DESCRIPTORS) ||
        prctl(PR_SET_DUMPABLE, 0L) || prctl(PR_SET_PDEATHSIG, (long)SIGKILL) ||
        prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L))
        return -errno;
    return filter_calls(socket);
}
