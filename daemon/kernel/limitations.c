#include "kernel/limitations.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/capability.h>

#include "base/fd.h"
#include "kernel/cgroup_scope.h"
#include "kernel/requirements.h"

/* libbpf's own probe goes by the wording of the verifier's log, which has changed. */
bool kernel_is_readable(void)
{
    const struct bpf_insn read_nothing[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_10},
        {.code = BPF_ST | BPF_MEM | BPF_DW, .dst_reg = BPF_REG_10, .off = -8},
        {.code = BPF_ALU64 | BPF_ADD, .dst_reg = BPF_REG_1, .imm = -8},
        {.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_2},
        {.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_3},
        {.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel},
        {.code = BPF_JMP | BPF_EXIT},
    };
    auto_fd int fd = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "Dual BSD/GPL", read_nothing,
                                   G_N_ELEMENTS(read_nothing), NULL);
    return fd >= 0 || errno != EINVAL;
}

static void add(GPtrArray *lines, const char *line)
{
    g_ptr_array_add(lines, g_strdup(line));
}

GPtrArray *limitations_find(bool kernel_is_readable)
{
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    if (!kernel_is_readable)
        add(lines, UNREADABLE_KERNEL ", so cgroups, units, containers, the size of CPU quotas and "
                                     "the names of containers' JIT code are unknown");
    else if (!cgroups_are_followed())
        add(lines, "neither cgroup v2 nor v1's pids controller is mounted, so units and containers "
                   "are unknown");
    if (!has_capability(CAP_SYS_PTRACE))
        add(lines, "without CAP_SYS_PTRACE, other processes may lack callers and names, and "
                   "threads that stay blocked their stacks");
    if (!has_capability(CAP_DAC_OVERRIDE) && !has_capability(CAP_DAC_READ_SEARCH))
        add(lines, "without CAP_DAC_OVERRIDE or CAP_DAC_READ_SEARCH, code in other users' private "
                   "files lacks callers and names");
    if (!has_capability(CAP_SYS_ADMIN) && !has_capability(CAP_CHECKPOINT_RESTORE))
        add(lines,
            "without CAP_SYS_ADMIN, code in deleted or replaced files lacks callers and names");
    return lines;
}
