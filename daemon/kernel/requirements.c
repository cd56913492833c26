#include "kernel/requirements.h"

#include <bpf/btf.h>
#include <errno.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/error.h"
#include "process/procfs.h"

bool has_capability(int capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 &&
           sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

bool require_privileges(GError **error)
{
    bool bpf = has_capability(CAP_BPF);
    bool perfmon = has_capability(CAP_PERFMON);
    if (has_capability(CAP_SYS_ADMIN) || (bpf && perfmon))
        return true;
    return fail(error, EPERM, "no permission to profile without %s%s%s; run profd as root",
                bpf ? "" : "CAP_BPF", bpf || perfmon ? "" : " and ", perfmon ? "" : "CAP_PERFMON");
}

bool require_btf(GError **error)
{
    struct btf *btf = btf__load_vmlinux_btf();
    bool found = btf;
    btf__free(btf);
    return found || fail(error, ENOENT,
                         "the kernel has no BTF at /sys/kernel/btf/vmlinux; mount /sys, or use a "
                         "kernel built with CONFIG_DEBUG_INFO_BTF=y");
}

static unsigned long parse_version(const char *text)
{
    unsigned long version = 0;
    for (int part = 0; part < 3; part++) {
        char *end = (char *)text;
        version = version * 1000 + (g_ascii_isdigit(*text) ? strtoul(text, &end, 10) % 1000 : 0);
        text = end + (*end == '.');
    }
    return version;
}

bool kernel_can_freeze(const char *release, const char *version)
{
    /* Debian's release hides the patch level, and its version has it. */
    const char *debian = strstr(version, " Debian ");
    unsigned long number = parse_version(debian ? debian + strlen(" Debian ") : release);
    return (number >= 5019000 && number < 6001036) || (number >= 6002000 && number < 6003010);
}

bool require_safe_kernel(GError **error)
{
    struct utsname host;
    uname(&host);
    return !kernel_can_freeze(host.release, host.version) ||
           fail(error, ENOTSUP,
                "Linux %s can freeze when a profiler reads user memory; upgrade to 6.1.36, 6.3.10 "
                "or later",
                host.release);
}

bool requirements_check(GError **error)
{
    return require_privileges(error) && require_btf(error) && require_safe_kernel(error) &&
           procfs_check(error);
}

bool fail_perf_event(GError **error, const char *purpose, uint32_t cpu)
{
    int code = errno;
    const char *cause = "";
    if (code == EACCES && !has_capability(CAP_SYS_ADMIN))
        cause = "; give profd CAP_SYS_ADMIN, or set sysctl kernel.perf_event_paranoid to 2";
    else if (code == EACCES || code == EPERM || code == ENOSYS)
        cause = "; a seccomp profile or a security module forbids perf_event_open";
    return fail(error, code, "cannot %s CPU %u: %s%s", purpose, cpu, g_strerror(code), cause);
}

bool fail_perf_ring(GError **error, uint32_t cpu)
{
    int code = errno;
    return fail(error, code, "cannot map a perf ring for CPU %u: %s%s", cpu, g_strerror(code),
                code == EPERM ? "; give profd CAP_IPC_LOCK, or raise its limit of locked memory"
                              : "");
}
