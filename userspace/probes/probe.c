#include "probes/probe.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/error.h"
#include "base/fd.h"
#include "probes/sites.h"

enum {
    SEMAPHORE_SHIFT = 32
};

static GRegex *compile(const char *pattern, bool is_regex, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *escaped = g_regex_escape_string(pattern, -1);
    g_string_assign(text, is_regex ? pattern : escaped);
    if (!is_regex) {
        g_string_replace(text, "\\*", ".*", 0);
        g_string_replace(text, "\\?", ".", 0);
        g_string_append_c(text, '$');
    }
    return g_regex_new(text->str, G_REGEX_ANCHORED | G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, error);
}

static void site_clear(void *site)
{
    g_free(((struct probe_site *)site)->name);
}

struct probe *probe_parse(const char *spelling, bool is_regex, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(spelling, ":", -1);
    unsigned count = g_strv_length(parts);
    const char *type = count >= 3 ? parts[0] : "p";
    const char *scope = count >= 2 ? parts[count >= 3] : "";
    g_autoptr(probe_t) probe = g_new0(struct probe, 1);
    probe->sites = array_of(struct probe_site);
    g_array_set_clear_func(probe->sites, site_clear);
    probe->fds = array_of(int);
    probe->scope = g_strdup(scope);
    probe->provider = count == 4 ? g_strdup(parts[2]) : NULL;

    bool known = count && *parts[count - 1];
    if (count <= 3 && (strcmp(type, "p") == 0 || !*type))
        probe->kind = *scope ? PROBE_USER : PROBE_KERNEL;
    else if (count == 3 && strcmp(type, "t") == 0 && *scope && !strchr(scope, '/'))
        probe->kind = PROBE_TRACEPOINT;
    else if (count <= 4 && strcmp(type, "u") == 0 && *scope)
        probe->kind = PROBE_USDT;
    else
        known = false;
    if (!known) {
        fail(error, EINVAL,
             "'%s' is not a probe; write FUNCTION, t:CATEGORY:EVENT, LIBRARY:FUNCTION or "
             "u:LIBRARY:NAME",
             spelling);
        return NULL;
    }
    probe->pattern = compile(parts[count - 1], is_regex, error);
    return probe->pattern ? g_steal_pointer(&probe) : NULL;
}

void probe_free(struct probe *probe)
{
    array_each (int, fd, probe->fds)
        close(*fd);
    g_array_unref(probe->fds);
    g_array_unref(probe->sites);
    g_clear_pointer(&probe->pattern, g_regex_unref);
    g_free(probe->scope);
    g_free(probe->provider);
    g_free(probe->file);
    g_free(probe);
}

void probe_offer_site(struct probe *probe, const char *name, uint64_t place,
                      uint64_t semaphore_offset)
{
    if (!g_regex_match(probe->pattern, name, 0, NULL))
        return;
    array_each (struct probe_site, site, probe->sites)
        if (probe->kind == PROBE_KERNEL ? strcmp(site->name, name) == 0 : site->place == place)
            return;
    if (++probe->matches > PROBE_SITES_MAX)
        return;
    struct probe_site site = {g_strdup(name), place, semaphore_offset};
    g_array_append_val(probe->sites, site);
}

/* The number that perf gives this kind of probe, or -1. */
static int perf_type(enum probe_kind kind, GError **error)
{
    if (kind == PROBE_TRACEPOINT)
        return PERF_TYPE_TRACEPOINT;
    const char *source = kind == PROBE_KERNEL ? "kprobe" : "uprobe";
    g_autofree char *path = g_strdup_printf("/sys/bus/event_source/devices/%s/type", source);
    g_autofree char *text = NULL;
    if (g_file_get_contents(path, &text, NULL, NULL))
        return (int)strtol(text, NULL, 10);
    fail(error, ENOTSUP,
         "this kernel has no %ss (CONFIG_%cPROBE_EVENTS); try a tracepoint, t:CATEGORY:EVENT",
         source, g_ascii_toupper(*source));
    return -1;
}

bool probe_find_sites(struct probe *probe, uint32_t pid, GError **error)
{
    static const char *const what[] = {"kernel function that can be probed", "tracepoint",
                                       "function", "USDT probe"};
    if (perf_type(probe->kind, error) < 0)
        return false;
    if (!(probe->kind >= PROBE_USER     ? find_user_sites(probe, pid, error)
          : probe->kind == PROBE_KERNEL ? find_kernel_sites(probe, error)
                                        : find_tracepoint_sites(probe, error)))
        return false;
    /* A process's library is opened by a link in /proc, whose name says nothing. */
    g_autofree char *mapped = probe->file && g_str_has_prefix(probe->file, "/proc/")
                                  ? g_file_read_link(probe->file, NULL)
                                  : NULL;
    if (!probe->matches)
        return fail(error, ENOENT, "no %s%s%s matches", what[probe->kind],
                    *probe->scope ? " in " : "", mapped ?: probe->file ?: probe->scope);
    return probe->matches <= PROBE_SITES_MAX ||
           fail(error, E2BIG,
                "%zu places match, such as %s, and the limit is %d; narrow the pattern",
                probe->matches, g_array_index(probe->sites, struct probe_site, 0).name,
                PROBE_SITES_MAX);
}

/* An event on one CPU runs its program on all. With a pid, only that process gets breakpoints. */
static bool attach_site(struct probe *probe, const struct probe_site *site, int type,
                        int program_fd, union probe_filter filter)
{
    bool in_file = probe->kind >= PROBE_USER;
    struct perf_event_attr attributes = {.type = type, .size = sizeof(attributes)};
    if (probe->kind == PROBE_TRACEPOINT) {
        attributes.config = site->place;
    } else {
        attributes.config = site->semaphore_offset << SEMAPHORE_SHIFT;
        attributes.config1 = (uintptr_t)(in_file ? probe->file : site->name);
        attributes.config2 = site->place;
    }
    int pid = in_file && filter.pid ? (int)filter.pid : -1;
    auto_fd int event_fd = (int)syscall(SYS_perf_event_open, &attributes, pid, pid < 0 ? 0 : -1, -1,
                                        PERF_FLAG_FD_CLOEXEC);
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = filter.cookie);
    int link_fd =
        event_fd < 0 ? -1 : bpf_link_create(program_fd, event_fd, BPF_PERF_EVENT, &options);
    if (link_fd >= 0)
        g_array_append_val(probe->fds, link_fd);
    return link_fd >= 0;
}

bool probe_attach(struct probe *probe, int program_fd, union probe_filter filter,
                  GPtrArray *refused, GError **error)
{
    int type = perf_type(probe->kind, error);
    if (type < 0)
        return false;
    array_each (struct probe_site, site, probe->sites)
        if (!attach_site(probe, site, type, program_fd, filter))
            g_ptr_array_add(refused, g_strdup_printf("the kernel refuses to probe %s: %s",
                                                     site->name, g_strerror(errno)));
    return probe->fds->len || fail(error, EPERM, "%s", (char *)refused->pdata[0]);
}
