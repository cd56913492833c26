#include <errno.h>
#include <unistd.h>

#include "analysis/costs.h"
#include "base/amounts.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "base/wall_time.h"
#include "export/json_stream.h"
#include "profctl/live.h"
#include "profctl/query.h"
#include "profctl/table.h"

#define LIVE_RANGE_NS (5 * NS_PER_S)

enum {
    DEFAULT_ROWS = 20,
    NAMES_SUGGESTED = 3,
    LIVE_HEADING_ROWS = 5,
};

typedef struct top {
    struct query *query;
    enum grouping grouping;
    int kind, by_total;
    unsigned limit;
    char *function; /* whose callers or callees are wanted */
    bool callers;
    gboolean live;
} top_t;

static void top_clear(struct top *top)
{
    g_free(top->function);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(top_t, top_clear)

static uint64_t samples_of(const struct profile *profile, uint64_t ns)
{
    return (ns + profile_period_ns(profile) / 2) / profile_period_ns(profile);
}

static json_object *cost_json(const struct profile *profile, const struct cost *cost,
                              enum grouping grouping)
{
    json_object *object = json_object_new_object();
    json_set_text(object, "name", cost->name);
    if (cost->task)
        json_set_uint(object, "pid", cost->task->pid);
    if (cost->task && grouping == GROUP_THREAD)
        json_set_uint(object, "tid", cost->task->tid);
    json_set_uint(object, "total", samples_of(profile, cost->total_ns));
    json_set_uint(object, "total_ns", cost->total_ns);
    if (grouping == GROUP_NONE) {
        json_set_uint(object, "self", samples_of(profile, cost->self_ns));
        json_set_uint(object, "self_ns", cost->self_ns);
    } else {
        json_set_text(object, "hottest", cost->hottest);
        json_set_uint(object, "hottest_ns", cost->self_ns);
    }
    return object;
}

static void print_json(const struct top *top, const struct profile *profile, const GArray *costs,
                       const char *function)
{
    uint64_t total_ns = profile_total_ns(profile);
    struct json_stream stream = json_stream_begin(stdout, top->query->covered);
    json_stream_member(&stream, "period_ns", json_object_new_uint64(profile_period_ns(profile)));
    json_stream_member(&stream, "samples", json_object_new_uint64(samples_of(profile, total_ns)));
    json_stream_member(&stream, "total_ns", json_object_new_uint64(total_ns));
    if (top->function) {
        json_stream_member(&stream, "function", function ? json_object_new_string(function) : NULL);
        json_stream_array(&stream, top->callers ? "callers" : "callees");
    } else {
        json_stream_array(&stream, top->grouping == GROUP_NONE ? "functions" : "groups");
    }
    array_each (struct cost, cost, costs)
        json_stream_element(&stream, cost_json(profile, cost, top->grouping));
    json_stream_end(&stream);
}

static void print_neighbours(const struct top *top, const GArray *costs,
                             const struct cost *function)
{
    g_autofree char *total = format_duration(function->total_ns);
    printf("%s: %s in all\n", function->name, total);
    g_autoptr(table_t) table =
        table_new(top->callers ? "SHARE|TOTAL|<CALLER" : "SHARE|TOTAL|<CALLEE");
    array_each (struct cost, cost, costs) {
        table_share(table, cost->total_ns, function->total_ns);
        table_duration(table, cost->total_ns);
        table_cell(table, "%s", cost->name);
    }
    table_print(table);
}

static void print_functions(const struct profile *profile, const GArray *costs)
{
    g_autoptr(table_t) table = table_new("SELF%|SELF|TOTAL%|TOTAL|<FUNCTION");
    for (unsigned i = 0; i < costs->len; i++) {
        const struct cost *cost = &g_array_index(costs, struct cost, i);
        table_share(table, cost->self_ns, profile_total_ns(profile));
        table_duration(table, cost->self_ns);
        table_share(table, cost->total_ns, profile_total_ns(profile));
        table_duration(table, cost->total_ns);
        table_cell(table, "%s", cost->name);
    }
    table_print(table);
}

static void print_groups(const struct top *top, const struct profile *profile, const GArray *costs)
{
    static const char *const columns[] = {
        [GROUP_THREAD] = "TID|<THREAD", [GROUP_PROCESS] = "PID|<PROCESS",
        [GROUP_UNIT] = "<UNIT",         [GROUP_CONTAINER] = "<CONTAINER",
        [GROUP_POD] = "<POD",
    };
    g_autofree char *headings =
        g_strconcat(top->kind == STACKS_CPU ? "SHARE|CPU|" : "SHARE|TIME|", columns[top->grouping],
                    "|SELF%|<HOTTEST FUNCTION", NULL);
    g_autoptr(table_t) table = table_new(headings);
    for (unsigned i = 0; i < costs->len; i++) {
        const struct cost *cost = &g_array_index(costs, struct cost, i);
        table_share(table, cost->total_ns, profile_total_ns(profile));
        table_duration(table, cost->total_ns);
        if (cost->task)
            table_count(table, cost->task->tid);
        table_cell(table, "%s", cost->name);
        table_share(table, cost->self_ns, cost->total_ns);
        table_cell(table, "%s", cost->hottest);
    }
    table_print(table);
}

/* The function of that name, or else the only one whose name holds the text. */
static bool find_function(const GArray *costs, const char *text, struct cost *found, GError **error)
{
    g_autoptr(GString) names = g_string_new(NULL);
    unsigned count = 0;
    array_each (struct cost, cost, costs) {
        if (!strstr(cost->name, text))
            continue;
        *found = *cost;
        if (g_str_equal(cost->name, text))
            return true;
        if (count++ < NAMES_SUGGESTED)
            g_string_append_printf(names, "%s'%s'", names->len ? ", " : "", cost->name);
    }
    *found = count == 1 ? *found : (struct cost){0};
    if (!count)
        return fail(
            error, ENOENT,
            "no function in these stacks has '%s' in its name; 'profctl top -n 0' lists them",
            text);
    return count == 1 || fail(error, EINVAL,
                              "%u functions have '%s' in their names; give one in full, such as %s",
                              count, text, names->str);
}

/* Fails only if the function is not found, and a live view waits for it to appear. */
static bool print_profile(const struct top *top, const struct profile *profile, unsigned rows,
                          GError **error)
{
    g_autoptr(GArray) costs = top->grouping == GROUP_NONE
                                  ? costs_of_functions(profile, top->by_total || top->function)
                                  : costs_of_groups(profile);
    struct cost function = {0};
    if (top->function) {
        if (!find_function(costs, top->function, &function, top->live ? NULL : error) && !top->live)
            return false;
        g_array_unref(costs);
        costs = costs_of_neighbours(profile, function.name ?: "", top->callers);
    }
    g_array_set_size(costs, MIN(costs->len, MIN(top->limit, rows)));
    if (top->query->options.json)
        print_json(top, profile, costs, function.name);
    else if (function.name)
        print_neighbours(top, costs, &function);
    else if (top->function)
        puts("No single function in these stacks has that name.");
    else if (costs->len && top->grouping == GROUP_NONE)
        print_functions(profile, costs);
    else if (costs->len)
        print_groups(top, profile, costs);
    return true;
}

static bool show_live(void *context, unsigned rows, GError **error)
{
    const struct top *top = context;
    struct range *range = &top->query->range;
    int64_t length_ns = range->until_ns - range->since_ns;
    range->until_ns = clock_ns(CLOCK_REALTIME);
    range->since_ns = range->until_ns - length_ns;
    g_autoptr(profile_t) profile = costs_profile_new(top->kind, top->grouping);
    if (!query_profile(top->query, profile, error))
        return false;
    if (!top->query->options.json) {
        g_autofree char *now = format_time_local(range->until_ns);
        g_autofree char *total = format_duration(profile_total_ns(profile));
        g_autofree char *covered = format_duration(top->query->covered_ns);
        live_begin_page();
        printf("%.19s  %s of %s time in the last %s\n\n", now, total,
               (const char *[]){"CPU", "blocked", "wall"}[top->kind], covered);
    }
    return print_profile(top, profile, (unsigned)excess_of(rows, LIVE_HEADING_ROWS), error);
}

static bool check_live(struct query *query, GError **error)
{
    if (query->from || query->duration_ns || query->has_end)
        return fail(error, EINVAL,
                    "--live follows profd up to now, so it cannot go with --from, --until, --at or "
                    "--duration");
    if (!query->has_start)
        query->range.since_ns = query->range.until_ns - LIVE_RANGE_NS;
    query->quiet = true;
    return true;
}

static bool parse_top(struct top *top, char **argv, GError **error)
{
    g_autofree char *by = NULL, *sort = NULL, *rows = NULL, *kind = NULL, *callees = NULL;
    const GOptionEntry entries[] = {
        OPTION_TEXT("by", 0, &by, "A row for each process, thread, unit, container or pod", "WHAT"),
        OPTION_TEXT("kind", 0, &kind, "Which time: cpu (the default), offcpu or wall", "KIND"),
        OPTION_TEXT("callers", 0, &top->function, "Who calls this function", "FUNCTION"),
        OPTION_TEXT("callees", 0, &callees, "What this function calls", "FUNCTION"),
        OPTION_TEXT("sort", 0, &sort, "Order functions by self (the default) or total", "COST"),
        OPTION_TEXT("limit", 'n', &rows, "Show this many rows (20; all in JSON); 0 is all", "ROWS"),
        OPTION_FLAG("live", &top->live,
                    "Show the last 5 s, or --since, anew each second; q ends it"),
        {0},
    };
    g_autoptr(GOptionContext) context =
        options_new("Shows where time went, in the last minute unless told otherwise.", entries,
                    "  profctl top --by unit --live\n"
                    "  profctl top --pid 1234 --children --since 10m\n"
                    "  profctl top --unit nginx --callers memcpy\n"
                    "  profctl top --container db --kind offcpu --sort total -n 50\n");
    if (!query_parse(top->query, context, argv, error))
        return false;
    if (!!by + !!top->function + !!callees > 1)
        return fail(error, EINVAL, "give only one of --by, --callers and --callees");
    top->callers = top->function;
    top->function = top->function ?: g_steal_pointer(&callees);
    top->limit =
        top->query->options.json || (top->live && isatty(STDOUT_FILENO)) ? 0 : DEFAULT_ROWS;
    return parse_grouping(by, &top->grouping, error) && parse_limit(rows, &top->limit, error) &&
           parse_choice("--sort", sort, (const char *[]){"self", "total", NULL}, &top->by_total,
                        error) &&
           parse_choice("--kind", kind, (const char *[]){"cpu", "offcpu", "wall", NULL}, &top->kind,
                        error) &&
           (!top->live || check_live(top->query, error));
}

enum exit_code command_top(char **argv, GError **error)
{
    g_auto(query_t) query = {0};
    g_auto(top_t) top = {.query = &query};
    if (!parse_top(&top, argv, error))
        return EXIT_USAGE;
    if (top.live)
        return live_run(show_live, &top, !query.options.json, error) ? EXIT_DONE : EXIT_FAILED;
    g_autoptr(profile_t) profile = costs_profile_new(top.kind, top.grouping);
    return query_profile(&query, profile, error) && print_profile(&top, profile, UINT_MAX, error)
               ? EXIT_DONE
               : EXIT_FAILED;
}
