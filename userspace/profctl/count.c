/*
 * The stacks that reach a probe. A profd of the command's own takes and names them, so that a busy
 * probe cannot crowd out the host's profile, and only root can set one.
 */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/sysinfo.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "control/client.h"
#include "export/hit_counts.h"
#include "probes/probe.h"
#include "profctl/command.h"
#include "profctl/private_profd.h"
#include "profctl/source.h"

/* Hits are read this often, so that their files need not be kept for long. */
#define COLLECT_NS (5 * NS_PER_S)

enum {
    CATCH_UP_TRIES = 60
};

typedef struct count {
    struct common_options options;
    struct hit_style style;
    union probe_filter filter;
    uint64_t interval_ns, duration_ns;
    gboolean timestamps;
    char *spelling;
    struct probe *probe;
    struct private_profd *profd;
    struct source *source;
    struct hit_counts *hits;
    int64_t collected_ns; /* wall clock */
} count_t;

static void count_clear(struct count *count)
{
    g_clear_pointer(&count->probe, probe_free);
    g_clear_pointer(&count->source, source_free);
    g_clear_pointer(&count->hits, hit_counts_free);
    private_profd_free(count->profd);
    common_options_clear(&count->options);
    g_free(count->spelling);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(count_t, count_clear)

/* A bare number is seconds, as stackcount has it. */
static bool parse_seconds(const char *option, const char *text, uint64_t *ns, GError **error)
{
    g_autofree char *with_unit = g_strconcat(text, "s", NULL);
    return !text || ((parse_duration(text, ns) || parse_duration(with_unit, ns)) && *ns) ||
           fail(error, EINVAL, "%s: '%s' is not a time, such as 10 (seconds) or 500ms", option,
                text);
}

static bool parse_number(const char *option, const char *text, uint64_t least, uint64_t most,
                         uint64_t *number, GError **error)
{
    return !text || g_ascii_string_to_unsigned(text, 10, least, most, number, NULL) ||
           fail(error, EINVAL, "%s: '%s' is not a number from %" PRIu64 " to %" PRIu64, option,
                text, least, most);
}

#define LETTER_FLAG(name, letter, target, help)                \
    {                                                          \
        name, letter, 0, G_OPTION_ARG_NONE, target, help, NULL \
    }

static bool parse(struct count *count, char **argv, GError **error)
{
    g_autofree char *pid_text = NULL, *cpu_text = NULL, *interval = NULL, *duration = NULL;
    g_auto(GStrv) probes = NULL;
    gboolean is_regex = false, kernel_only = false, user_only = false;
    struct hit_style *style = &count->style;
    const GOptionEntry entries[] = {
        OPTION_TEXT("pid", 'p', &pid_text, "only this process", "PID"),
        OPTION_TEXT("cpu", 'c', &cpu_text, "only this CPU", "CPU"),
        OPTION_TEXT("interval", 'i', &interval, "print the counts this often", "SECONDS"),
        OPTION_TEXT("duration", 'D', &duration, "stop after this long, not at Ctrl-C", "SECONDS"),
        LETTER_FLAG("timestamp", 'T', &count->timestamps, "print the time with the counts"),
        LETTER_FLAG("regexp", 'r', &is_regex, "the name is a regular expression"),
        LETTER_FLAG("offset", 's', &style->offsets, "show offsets into functions"),
        LETTER_FLAG("perpid", 'P', &style->per_process, "count each process apart"),
        LETTER_FLAG("kernel-stacks-only", 'K', &kernel_only, "leave out user stacks"),
        LETTER_FLAG("user-stacks-only", 'U', &user_only, "leave out kernel stacks"),
        LETTER_FLAG("verbose", 'v', &style->verbose, "show each frame's file, and offset in it"),
        LETTER_FLAG("delimited", 'd', &style->delimited, "mark where kernel frames end"),
        LETTER_FLAG("folded", 'f', &style->folded, "print folded lines, for a flame graph"),
        OPTION_LIST(G_OPTION_REMAINING, 0, &probes, NULL, "PROBE"),
        {0},
    };
    g_autoptr(GOptionContext) context = options_new(
        "Counts the stacks that reach a kernel function, a tracepoint, a library's function or a\n"
        "USDT probe. * and ? match in the name. It needs root, but no running profd.",
        entries,
        "  profctl count -f -P -D 10 ktime_get\n"
        "  profctl count -i 5 -T 'tcp_send*'\n"
        "  profctl count t:syscalls:sys_enter_fsync\n"
        "  profctl count -p 1234 c:malloc\n"
        "  profctl count -p 1234 u:python3:gc__start\n");
    uint64_t pid = 0, cpu = UINT64_MAX;
    if (!parse_options(context, argv, &count->options, error) ||
        !parse_number("--pid", pid_text, 1, INT32_MAX, &pid, error) ||
        !parse_number("--cpu", cpu_text, 0, get_nprocs_conf() - 1, &cpu, error) ||
        !parse_seconds("--interval", interval, &count->interval_ns, error) ||
        !parse_seconds("--duration", duration, &count->duration_ns, error))
        return false;
    if (!probes || probes[1])
        return fail(error, EINVAL,
                    "give one probe, such as t:sched:sched_process_fork or c:malloc");
    if (kernel_only && user_only)
        return fail(error, EINVAL, "-K and -U together leave no stack");
    if (!(count->probe = probe_parse(probes[0], is_regex, error)))
        return false;
    bool in_file = count->probe->kind >= PROBE_USER;
    count->filter = (union probe_filter){.pid = pid,
                                         .cpu_plus_one = cpu + 1,
                                         .kernel_stack = !user_only && !in_file,
                                         .user_stack = !kernel_only};
    count->spelling = g_strdup(probes[0]);
    style->json = count->options.json;
    return !(kernel_only && in_file) ||
           fail(error, EINVAL, "-K leaves no stack: a probe in a program has no kernel frames");
}

/* Unlike a report, a count cannot do without the latest seconds, so it waits for them. */
static bool catch_up(const struct count *count, GError **error)
{
    for (int tries = 0; tries < CATCH_UP_TRIES; tries++) {
        g_autoptr(json_object) reply =
            control_call(count->profd->socket, control_request_new("sync"), NULL, error);
        if (!reply || json_get_bool(reply, "synced"))
            return reply;
    }
    return fail(error, ETIMEDOUT, "the stacks cannot be named in time; is a filesystem stuck?");
}

static bool start(struct count *count, GError **error)
{
    static const char *const flags[] = {"--probes=on",     "--sched=off",   "--hz=1", "--window=5s",
                                        "--retain-age=5m", "--memory=512M", NULL};
    pid_t pid = (pid_t)count->filter.pid;
    if (geteuid() != 0)
        return fail(error, EPERM, "only root may attach probes; run this with sudo");
    if (pid && tgkill(pid, pid, 0) != 0)
        return fail(error, ESRCH, "no process has pid %d; ps lists those that run", pid);
    if (!probe_find_sites(count->probe, pid, error)) {
        g_prefix_error(error, "%s: ", count->spelling);
        return false;
    }
    if (!(count->profd = private_profd_start(flags, error)))
        return false;
    count->source = source_new_daemon(count->profd->socket);
    count->hits = hit_counts_new(&count->style);

    g_auto(control_fds_t) programs = {0};
    g_autoptr(json_object) reply =
        control_call(count->profd->socket, control_request_new("probes"), &programs, error);
    g_autoptr(GPtrArray) refused = g_ptr_array_new_with_free_func(g_free);
    if (!reply || !catch_up(count, error) ||
        !probe_attach(count->probe, programs.fd[count->probe->kind == PROBE_TRACEPOINT],
                      count->filter, refused, error))
        return false;
    for (unsigned i = 0; i < refused->len; i++)
        say("%s", (char *)refused->pdata[i]);
    count->collected_ns = clock_ns(CLOCK_REALTIME);
    unsigned sites = count->probe->fds->len;
    say("tracing %u place%s for %s; Ctrl-C ends it", sites, sites == 1 ? "" : "s", count->spelling);
    return true;
}

static void add_view(void *hits, struct view *view)
{
    hit_counts_add(hits, view);
}

static bool collect(struct count *count, GError **error)
{
    struct range range = {count->collected_ns, clock_ns(CLOCK_REALTIME)};
    count->collected_ns = range.until_ns;
    return catch_up(count, error) &&
           source_each(count->source,
                       &(struct source_reading){range, add_view, .context = count->hits}, error);
}

static uint64_t print_counts(struct count *count)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *time = g_date_time_format(now, "%H:%M:%S");
    if (count->timestamps)
        fprintf(count->style.folded || count->style.json ? stderr : stdout, "%s\n", time);
    uint64_t hits = hit_counts_write(count->hits, stdout);
    fflush(stdout);
    return hits;
}

/* False if a signal came first. */
static bool sleep_until(int64_t time_ns, const sigset_t *signals)
{
    int64_t ns = MAX(time_ns - clock_ns(CLOCK_MONOTONIC), 0);
    return sigtimedwait(signals, NULL, &(struct timespec){ns / NS_PER_S, ns % NS_PER_S}) < 0;
}

static bool watch(struct count *count, const sigset_t *signals, GError **error)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    int64_t end_ns = count->duration_ns ? now_ns + (int64_t)count->duration_ns : INT64_MAX;
    int64_t print_ns = count->interval_ns ? now_ns + (int64_t)count->interval_ns : INT64_MAX;
    uint64_t hits = 0;
    for (bool goes_on = true; goes_on && !ferror(stdout);) {
        goes_on = sleep_until(MIN(MIN(end_ns, print_ns), now_ns + COLLECT_NS), signals);
        now_ns = clock_ns(CLOCK_MONOTONIC);
        goes_on &= now_ns < end_ns;
        if (!collect(count, error))
            return false;
        if (!goes_on || now_ns >= print_ns) {
            hits += print_counts(count);
            print_ns += goes_on ? (int64_t)count->interval_ns : 0;
        }
    }
    g_autoptr(json_object) reply =
        control_call(count->profd->socket, control_request_new("status"), NULL, error);
    json_object *samples =
        json_object_object_get(json_object_object_get(reply, "status"), "samples");
    if (json_get_int(samples, "extra_lost"))
        say("%" PRId64 " more hits came too fast to be kept; narrow the probe, or give -p",
            json_get_int(samples, "extra_lost"));
    else if (!hits)
        say("nothing reached %s", count->spelling);
    return reply;
}

enum exit_code command_count(char **argv, GError **error)
{
    g_auto(count_t) count = {0};
    if (!parse(&count, argv, error))
        return EXIT_USAGE;
    sigset_t signals;
    sigemptyset(&signals);
    for (const int *signal = (const int[]){SIGINT, SIGTERM, SIGHUP, SIGPIPE, 0}; *signal; signal++)
        sigaddset(&signals, *signal);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return start(&count, error) && watch(&count, &signals, error) ? EXIT_DONE : EXIT_FAILED;
}
