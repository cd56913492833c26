#include "kernel/host_check.h"

#include <bpf/libbpf.h>
#include <sys/utsname.h>

#include "confinement.h"
#include "kernel/cpu_events.h"
#include "kernel/requirements.h"
#include "process/procfs.h"
#include "symbols/kernel_symbols.h"

/* Prints and clears error. Returns whether there was none. */
static bool report(FILE *out, const char *what, const char *if_failed, GError **error)
{
    if (!*error) {
        (void)fprintf(out, "ok       %s\n", what);
        return true;
    }
    (void)fprintf(out, "%-8s %s: %s\n", if_failed, what, (*error)->message);
    g_clear_error(error);
    return false;
}

G_GNUC_PRINTF(2, 0)
static int print_libbpf_warning(enum libbpf_print_level level, const char *format,
                                va_list arguments)
{
    return level == LIBBPF_WARN ? vfprintf(stderr, format, arguments) : 0;
}

static bool check_programs(const struct config *config, FILE *out)
{
    g_autoptr(GError) error = NULL;
    libbpf_set_print(print_libbpf_warning);
    g_autoptr(programs_t) programs = programs_load(config, &error);
    if (!report(out, "BPF programs", "FAILED", &error))
        return false;
    programs_attach(programs, &error);
    bool usable =
        report(out, config->sched ? "scheduler tracepoints" : "tracepoints", "FAILED", &error);
    for (unsigned i = 0; i < programs->limitations->len; i++)
        (void)fprintf(out, "off      %s\n", (char *)programs->limitations->pdata[i]);
    if (programs->takes_blocked_stacks)
        report(out, "blocked stacks", "", &error);
    cpu_events_close(cpu_events_open(programs, config->hz, &error));
    usable &= report(out, "perf events on every online CPU", "FAILED", &error);
    if (!programs->sees_whole_host)
        (void)fputs("note     this is a PID namespace: profd sees only the processes in it\n", out);
    return usable;
}

bool host_check(const struct config *config, FILE *out)
{
    struct utsname host;
    uname(&host);
    (void)fprintf(out, "Linux %s on %s\n", host.release, host.machine);

    g_autoptr(GError) error = NULL;
    require_privileges(&error);
    bool usable = report(out, "privileges", "FAILED", &error);
    require_btf(&error);
    usable &= report(out, "BTF", "FAILED", &error);
    require_safe_kernel(&error);
    usable &= report(out, "a kernel without the known freeze", "FAILED", &error);
    procfs_check(&error);
    usable &= report(out, "/proc", "FAILED", &error);
    usable = usable && check_programs(config, out);

    struct kernel_symbols *symbols = kernel_symbols_new(kallsyms_path(), &error);
    if (report(out, "kernel symbols", "off", &error))
        kernel_symbols_free(symbols);
    (void)fputs(usable ? "profd can run here.\n" : "profd cannot run here.\n", out);
    return usable;
}
