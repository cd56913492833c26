#include "kernel/user_reads.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <glib.h>
#include <string.h>

static void restore_reads(struct bpf_program *program)
{
    struct bpf_insn *code = (struct bpf_insn *)bpf_program__insns(program);
    for (size_t i = 0; i < bpf_program__insn_cnt(program); i++) {
        if (code[i].code != (BPF_JMP | BPF_CALL) || code[i].src_reg)
            continue;
        if (code[i].imm == BPF_FUNC_probe_read)
            code[i].imm = BPF_FUNC_probe_read_user;
        else if (code[i].imm == BPF_FUNC_probe_read_str)
            code[i].imm = BPF_FUNC_probe_read_user_str;
    }
}

/* Only a section's handler runs after libbpf's change, so ours must also do the usual one's work.
 */
static int prepare(struct bpf_program *program, struct bpf_prog_load_opts *options, long cookie)
{
    (void)cookie;
    restore_reads(program);
    if (bpf_program__type(program) != BPF_PROG_TYPE_TRACING)
        return 0;
    int target = libbpf_find_vmlinux_btf_id(strchr(bpf_program__section_name(program), '/') + 1,
                                            options->expected_attach_type);
    options->attach_btf_id = target;
    return MIN(target, 0);
}

static int attach(const struct bpf_program *program, long cookie, struct bpf_link **link)
{
    (void)cookie;
    *link = NULL;
    if (bpf_program__type(program) != BPF_PROG_TYPE_TRACING)
        return 0;
    *link = bpf_program__expected_attach_type(program) == BPF_TRACE_ITER
                ? bpf_program__attach_iter(program, NULL)
                : bpf_program__attach_trace(program);
    return (int)libbpf_get_error(*link);
}

bool user_reads_keep(void)
{
    static const char *const sections[] = {"perf_event", "kprobe", "tracepoint", "tp_btf/",
                                           "iter/"};
    LIBBPF_OPTS(libbpf_prog_handler_opts, handler, .prog_prepare_load_fn = prepare,
                .prog_attach_fn = attach);
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++) {
        enum bpf_prog_type type;
        enum bpf_attach_type attach_type;
        if (libbpf_prog_type_by_name(sections[i], &type, &attach_type) ||
            libbpf_register_prog_handler(sections[i], type, attach_type, &handler) < 0)
            return false;
    }
    return true;
}
