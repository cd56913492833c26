#include <errno.h>

#include "base/error.h"
#include "export/folded.h"
#include "profctl/output_file.h"
#include "profctl/query.h"

struct snapshot {
    const struct query *query;
    const struct profile *profile;
};

static void write_folded(void *context, FILE *out)
{
    const struct snapshot *snapshot = context;
    export_folded(snapshot->profile, profile_period_ns(snapshot->profile), out);
}

static void write_json(void *context, FILE *out)
{
    const struct snapshot *snapshot = context;
    export_stacks_json(snapshot->profile, snapshot->query->covered, out);
}

/* A file must not get a name that promises its viewer something else. */
static bool check_ending(const char *path, GError **error)
{
    static const char *const endings[] = {".gz",    ".html", ".pb",  ".perfetto-trace", ".pftrace",
                                          ".pprof", ".rec",  ".svg", ".speedscope.json"};
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
        if (g_str_has_suffix(path, endings[i]))
            return fail(error, EINVAL,
                        "-o %s: there is no format for %s files; allowed: folded, which "
                        "--format folded writes under any name",
                        path, endings[i]);
    return true;
}

enum exit_code command_snapshot(char **argv, GError **error)
{
    g_autofree char *output = NULL, *by = NULL, *kind = NULL, *format = NULL;
    const GOptionEntry entries[] = {
        OPTION_TEXT("output", 'o', &output, "Write this file, whole or not at all", "FILE"),
        OPTION_TEXT("by", 0, &by, "Add a root frame: thread, pid, unit, container or pod", "WHAT"),
        OPTION_TEXT("kind", 0, &kind, "Which stacks: cpu", "KIND"),
        OPTION_TEXT("format", 0, &format, "How to write them: folded", "FORMAT"),
        {0},
    };
    g_autoptr(GOptionContext) context =
        options_new("Writes the sampled stacks, of the last minute unless told otherwise.", entries,
                    "  profctl snapshot --pid 1234 | flamegraph.pl > cpu.svg\n"
                    "  profctl snapshot --unit nginx --duration 10s -o nginx.folded\n"
                    "  profctl snapshot --since 03:10 --until 03:15 --by container\n");
    g_auto(query_t) query = {0};
    enum grouping grouping = GROUP_NONE;
    int choice = 0;
    if (!query_parse(&query, context, argv, error) || !parse_grouping(by, &grouping, error) ||
        !parse_choice("--kind", kind, (const char *[]){"cpu", NULL}, &choice, error) ||
        !parse_choice("--format", format, (const char *[]){"folded", NULL}, &choice, error) ||
        (output && !format && !check_ending(output, error)))
        return EXIT_USAGE;
    bool json = query.options.json || (output && !format && g_str_has_suffix(output, ".json"));

    g_autoptr(profile_t) profile = folded_profile_new(grouping);
    if (!output_file_check(output, error) || !query_profile(&query, profile, error) ||
        !output_file_write(output, json ? write_json : write_folded,
                           &(struct snapshot){&query, profile}, error))
        return EXIT_FAILED;
    return EXIT_DONE;
}
