#include "analysis/costs.h"
#include "export/json_stream.h"
#include "profctl/query.h"
#include "profctl/table.h"

enum {
    DEFAULT_ROWS = 20
};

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

static void print_json(const struct profile *profile, const GArray *costs, enum grouping grouping,
                       struct range covered)
{
    uint64_t total_ns = profile_total_ns(profile);
    struct json_stream stream = json_stream_begin(stdout, covered);
    json_stream_member(&stream, "period_ns", json_object_new_uint64(profile_period_ns(profile)));
    json_stream_member(&stream, "samples", json_object_new_uint64(samples_of(profile, total_ns)));
    json_stream_member(&stream, "total_ns", json_object_new_uint64(total_ns));
    json_stream_array(&stream, grouping == GROUP_NONE ? "functions" : "groups");
    for (unsigned i = 0; i < costs->len; i++)
        json_stream_element(&stream,
                            cost_json(profile, &g_array_index(costs, struct cost, i), grouping));
    json_stream_end(&stream);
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

static void print_groups(const struct profile *profile, const GArray *costs, enum grouping grouping)
{
    static const char *const columns[] = {
        [GROUP_THREAD] = "TID|<THREAD", [GROUP_PROCESS] = "PID|<PROCESS",
        [GROUP_UNIT] = "<UNIT",         [GROUP_CONTAINER] = "<CONTAINER",
        [GROUP_POD] = "<POD",
    };
    g_autofree char *headings =
        g_strconcat("SHARE|CPU|", columns[grouping], "|SELF%|<HOTTEST FUNCTION", NULL);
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

enum exit_code command_top(char **argv, GError **error)
{
    g_autofree char *by = NULL, *sort = NULL, *rows = NULL;
    const GOptionEntry entries[] = {
        OPTION_TEXT("by", 0, &by, "A row for each process, thread, unit, container or pod", "WHAT"),
        OPTION_TEXT("sort", 0, &sort, "Order functions by self (the default) or total", "COST"),
        OPTION_TEXT("limit", 'n', &rows, "Show this many rows (20; all in JSON); 0 is all", "ROWS"),
        {0},
    };
    g_autoptr(GOptionContext) context =
        options_new("Shows where CPU time went, in the last minute unless told otherwise.", entries,
                    "  profctl top --by unit\n"
                    "  profctl top --pid 1234 --children --since 10m\n"
                    "  profctl top --container db --sort total -n 50\n");
    g_auto(query_t) query = {0};
    if (!query_parse(&query, context, argv, error))
        return EXIT_USAGE;
    enum grouping grouping = GROUP_NONE;
    int by_total = 0;
    unsigned limit = query.options.json ? 0 : DEFAULT_ROWS;
    if (!parse_grouping(by, &grouping, error) || !parse_limit(rows, &limit, error) ||
        !parse_choice("--sort", sort, (const char *[]){"self", "total", NULL}, &by_total, error))
        return EXIT_USAGE;

    g_autoptr(profile_t) profile = costs_profile_new(grouping);
    if (!query_profile(&query, profile, error))
        return EXIT_FAILED;
    g_autoptr(GArray) costs =
        grouping == GROUP_NONE ? costs_of_functions(profile, by_total) : costs_of_groups(profile);
    g_array_set_size(costs, MIN(costs->len, limit));
    if (query.options.json)
        print_json(profile, costs, grouping, query.covered);
    else if (costs->len && grouping == GROUP_NONE)
        print_functions(profile, costs);
    else if (costs->len)
        print_groups(profile, costs, grouping);
    return EXIT_DONE;
}
