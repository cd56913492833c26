#include "profctl/query.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "base/wall_time.h"
#include "control/protocol.h"

#define MINUTE_NS (60 * NS_PER_S)
#define DAY_NS (86400 * NS_PER_S)
#define CGROUP_MOUNT "/sys/fs/cgroup"

void query_clear(struct query *query)
{
    struct selection *selection = &query->selection;
    common_options_clear(&query->options);
    g_strfreev(query->from);
    debug_dir_free(query->debug);
    g_strfreev(query->debug_paths);
    g_clear_pointer(&selection->pids, g_array_unref);
    g_clear_pointer(&selection->tids, g_array_unref);
    g_strfreev(selection->comms);
    g_strfreev(selection->cgroups);
    g_strfreev(selection->units);
    g_strfreev(selection->containers);
    g_strfreev(selection->pods);
}

bool parse_ids(const char *option, char **lists, GArray **ids, GError **error)
{
    *ids = g_array_new(false, false, sizeof(uint32_t));
    for (; lists && *lists; lists++) {
        /* As pgrep and pidof print them. */
        g_auto(GStrv) words = g_strsplit_set(g_strstrip(*lists), ", \n", -1);
        for (char **word = words; word == words || *word; word++) {
            guint64 id = 0;
            if (!*word || !g_ascii_string_to_unsigned(*word, 10, 1, INT32_MAX, &id, NULL))
                return fail(error, EINVAL, "%s cannot be '%s'; give a positive number", option,
                            *lists);
            g_array_append_vals(*ids, &(uint32_t){id}, 1);
        }
    }
    return true;
}

/* An unset shell variable must not select everything. */
static bool check_names(const char *option, char **names, GError **error)
{
    return !names || !g_strv_contains((const char *const *)names, "") ||
           fail(error, EINVAL, "%s cannot be empty", option);
}

static void normalise_cgroups(char **paths)
{
    for (; paths && *paths; paths++) {
        g_autofree char *rooted = g_strconcat("/./", *paths, NULL);
        g_autofree char *path = g_canonicalize_filename(rooted, NULL);
        g_free(*paths);
        if (strcmp(path, CGROUP_MOUNT) == 0)
            *paths = g_strdup("/");
        else
            *paths = g_strdup(
                path + (g_str_has_prefix(path, CGROUP_MOUNT "/") ? strlen(CGROUP_MOUNT) : 0));
    }
}

static bool parse_who(struct selection *selection, char **pids, char **tids, GError **error)
{
    if (selection->children && !pids)
        return fail(error, EINVAL, "--children needs --pid");
    if (!parse_ids("--pid", pids, &selection->pids, error) ||
        !parse_ids("--tid", tids, &selection->tids, error) ||
        !check_names("--comm", selection->comms, error) ||
        !check_names("--cgroup", selection->cgroups, error) ||
        !check_names("--unit", selection->units, error) ||
        !check_names("--container", selection->containers, error) ||
        !check_names("--pod", selection->pods, error))
        return false;
    normalise_cgroups(selection->cgroups);
    return true;
}

static bool parse_moment(const char *prefix, const char *option, const char *text, int64_t now_ns,
                         int64_t latest_ns, int64_t *ns, GError **error)
{
    if (!parse_time(text, now_ns, latest_ns, ns))
        return fail(error, EINVAL,
                    "%s%s cannot be '%s'; give a time such as 5m, 03:12, '2027-01-02 03:12:30', "
                    "2027-01-02T03:12:30Z or @1798859550",
                    prefix, option, text);
    /* Recordings lie within this, and it leaves room to add to a time. */
    *ns = CLAMP(*ns, -(int64_t)REC_NS_MAX, (int64_t)REC_NS_MAX);
    return true;
}

bool parse_range(const char *prefix, const char *since, const char *until, const char *at,
                 struct range *range, GError **error)
{
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    if (at) {
        int64_t at_ns = 0;
        if (!parse_moment(prefix, "at", at, now_ns, now_ns, &at_ns, error))
            return false;
        *range = (struct range){at_ns - MINUTE_NS / 2, at_ns + MINUTE_NS / 2};
        return true;
    }
    if (since && !parse_moment(prefix, "since", since, now_ns, now_ns, &range->since_ns, error))
        return false;
    /* A time of day is the first after --since. */
    int64_t latest_ns = since ? range->since_ns + DAY_NS - 1 : now_ns;
    if (until && !parse_moment(prefix, "until", until, now_ns, latest_ns, &range->until_ns, error))
        return false;
    return range->since_ns < range->until_ns ||
           fail(error, EINVAL, "%ssince must be before %s%s", prefix, until ? prefix : "",
                until ? "until" : "now");
}

static bool parse_when(struct query *query, const char *since, const char *until, const char *at,
                       GError **error)
{
    query->has_start = since || at;
    query->has_end = until || at;
    query->around = at;
    query->range = (struct range){INT64_MIN, query->from ? INT64_MAX : clock_ns(CLOCK_REALTIME)};
    if (!parse_range("--", since, until, at, &query->range, error))
        return false;
    if (!query->has_start && !query->from)
        query->range.since_ns = query->range.until_ns - MINUTE_NS;
    return true;
}

static bool parse_wait(struct query *query, const char *duration, GError **error)
{
    if (query->from)
        return fail(error, EINVAL, "--duration waits for profd, so it cannot go with --from");
    if (!parse_duration(duration, &query->duration_ns) || !query->duration_ns ||
        query->duration_ns > REC_NS_MAX)
        return fail(error, EINVAL, "--duration cannot be '%s'; give one such as 500ms, 10s or 2m",
                    duration);
    return true;
}

bool check_from(char **from, const struct common_options *options, GError **error)
{
    return !from || !options->socket_given ||
           fail(error, EINVAL, "--from reads files in place of --socket; give only one");
}

bool parse_hz(const char *text, uint32_t *hz, GError **error)
{
    guint64 rate = 0;
    if (text && !g_ascii_string_to_unsigned(text, 10, 1, CONTROL_HZ_MAX, &rate, NULL))
        return fail(error, EINVAL, "--hz cannot be '%s'; give a number from 1 to %d", text,
                    CONTROL_HZ_MAX);
    *hz = rate;
    return true;
}

bool query_parse(struct query *query, GOptionContext *context, char **argv, GError **error)
{
    struct selection *who = &query->selection;
    g_auto(GStrv) pids = NULL, tids = NULL;
    g_autofree char *since = NULL, *until = NULL, *at = NULL, *duration = NULL, *hz = NULL;
    gboolean children = false;
    const GOptionEntry entries[] = {
        OPTION_LIST("pid", 'p', &pids, "Only this process; the --pid to --pod options repeat",
                    "PID"),
        OPTION_FLAG("children", &children, "With --pid: its descendants too"),
        OPTION_LIST("tid", 't', &tids, "Only this thread", "TID"),
        OPTION_LIST("comm", 0, &who->comms, "Only processes or threads of this name", "NAME"),
        OPTION_LIST("cgroup", 0, &who->cgroups, "Only this cgroup and those below it", "PATH"),
        OPTION_LIST("unit", 'u', &who->units, "Only this systemd unit", "UNIT"),
        OPTION_LIST("container", 0, &who->containers, "Only this container", "NAME|ID"),
        OPTION_LIST("pod", 0, &who->pods, "Only this pod", "[NAMESPACE/]NAME|UID"),
        OPTION_TEXT("since", 0, &since, "From 5m (ago), 03:12, a date and time, or @EPOCH", "TIME"),
        OPTION_TEXT("until", 0, &until, "Up to this time, and not up to now", "TIME"),
        OPTION_TEXT("at", 0, &at, "The minute around this time, and not the last one", "TIME"),
        OPTION_TEXT("duration", 'd', &duration, "From now on, for 10s, say; Ctrl-C ends it early",
                    "DURATION"),
        OPTION_TEXT("hz", 0, &hz, "With --duration: sample at this rate meanwhile", "N"),
        OPTION_LIST("from", 0, &query->from, "Read these recordings, and not profd's", "FILE|DIR"),
        OPTION_LIST("debug-dir", 0, &query->debug_paths,
                    "Name stripped code from the debug files here", "DIR"),
        {0},
    };
    g_option_context_add_main_entries(context, entries, NULL);
    if (!parse_options(context, argv, &query->options, error))
        return false;
    who->children = children;

    if (!check_from(query->from, &query->options, error))
        return false;
    if ((since || until) + !!at + !!duration > 1)
        return fail(error, EINVAL, "give only one of --since and --until, --at, or --duration");
    if (hz && !duration)
        return fail(error, EINVAL, "--hz needs --duration, since the past was sampled already");
    return parse_who(who, pids, tids, error) && parse_hz(hz, &query->hz, error) &&
           (duration ? parse_wait(query, duration, error)
                     : parse_when(query, since, until, at, error));
}
