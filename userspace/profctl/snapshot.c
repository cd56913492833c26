#include <errno.h>
#include <string.h>

#include "base/error.h"
#include "export/html.h"
#include "export/perfetto.h"
#include "export/pprof.h"
#include "export/rec.h"
#include "export/schedviz.h"
#include "export/speedscope.h"
#include "export/stack_lists.h"
#include "profctl/jvm_permit.h"
#include "profctl/output_file.h"
#include "profctl/query.h"

#define KIND(kind) (1U << (kind))
#define PROFILE_KINDS (KIND(STACKS_CPU) | KIND(STACKS_OFFCPU) | KIND(STACKS_WALL))
#define ALL_KINDS (PROFILE_KINDS | KIND(STACKS_WAKEUP))

/* In the order of enum stack_kind. */
static const char *const kind_names[] = {"cpu", "offcpu", "wall", "wakeup", NULL};

/* The first is the default. */
static const struct format {
    const char *name;
    const struct exporter *exporter;
    const char *endings[4];
    unsigned kinds; /* that --kind may name */
    enum stack_kind default_kind;
    bool groups; /* takes --by */
    bool binary;
    bool events; /* wants the scheduler's */
} formats[] = {
    {"folded", &folded_exporter, {".folded"}, ALL_KINDS, .groups = true},
    {"json", &stacks_json_exporter, {".json"}, ALL_KINDS, .groups = true},
    {"html", &html_exporter, {".html", ".htm"}, PROFILE_KINDS, .groups = true, .events = true},
    {"pprof", &pprof_exporter, {".pb.gz", ".pprof", ".pprof.gz"}, PROFILE_KINDS, .binary = true},
    {"speedscope",
     &speedscope_exporter,
     {".speedscope.json", ".speedscope"},
     PROFILE_KINDS,
     .default_kind = STACKS_WALL},
    {"perfetto",
     &perfetto_exporter,
     {".pftrace", ".perfetto-trace", ".perfetto"},
     KIND(STACKS_CPU),
     .binary = true,
     .events = true},
    {"schedviz", &schedviz_exporter, {".tar.gz", ".tgz"}, .binary = true, .events = true},
    {"rec", &rec_exporter, {".rec"}, .binary = true, .events = true},
};

struct snapshot {
    const struct format *format;
    struct export_options options;
    void *export;
    struct range covered;
};

static char *describe_formats(void)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        g_string_append_printf(text, "%s%s", i ? ", " : "", formats[i].name);
    return g_string_free(text, false);
}

static bool parse_format(const char *text, const struct format **format, GError **error)
{
    const char *names[G_N_ELEMENTS(formats) + 1] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        names[i] = formats[i].name;
    int index = 0;
    if (!parse_choice("--format", text, names, &index, error))
        return false;
    *format = &formats[index];
    return true;
}

/* The longest ending wins. A file must not get a name that promises its viewer something else. */
static bool format_of_path(const char *path, const struct format **format, GError **error)
{
    size_t longest = 0;
    g_autoptr(GString) allowed = g_string_new(NULL);
    for (const struct format *row = formats; row < formats + G_N_ELEMENTS(formats); row++) {
        g_string_append_printf(allowed, "%s%s", allowed->len ? ", " : "", row->endings[0]);
        for (const char *const *ending = row->endings; *ending; ending++) {
            if (g_str_has_suffix(path, *ending) && strlen(*ending) > longest) {
                longest = strlen(*ending);
                *format = row;
            }
        }
    }
    static const char *const promising[] = {".gz", ".pb", ".rec", ".svg", ".tar"};
    for (size_t i = 0; !longest && i < G_N_ELEMENTS(promising); i++)
        if (g_str_has_suffix(path, promising[i]))
            return fail(error, EINVAL,
                        "-o %s: there is no format for %s files; allowed: %s, or any name with "
                        "--format",
                        path, promising[i], allowed->str);
    return true;
}

static bool choose_format(const char *name, const char *output, bool json,
                          const struct format **format, GError **error)
{
    if (!parse_format(name, format, error) ||
        (output && !name && !format_of_path(output, format, error)))
        return false;
    if (json && *format == formats)
        return parse_format("json", format, error);
    return !json || g_str_has_suffix((*format)->endings[0], ".json") ||
           fail(error, EINVAL, "--json cannot go with the %s format", (*format)->name);
}

static bool choose_options(struct snapshot *snapshot, const char *kind, const char *by,
                           GError **error)
{
    const struct format *format = snapshot->format;
    int index = (int)format->default_kind;
    if (!parse_choice("--kind", kind, kind_names, &index, error) ||
        !parse_grouping(by, &snapshot->options.grouping, error))
        return false;
    snapshot->options.kind = index;
    if (kind && !(format->kinds & KIND(index)))
        return fail(error, EINVAL, "--kind %s cannot go with the %s format", kind, format->name);
    return !by || format->groups ||
           fail(error, EINVAL, "--by cannot go with the %s format, which keeps every thread apart",
                format->name);
}

static bool finish(void *context, FILE *out, GError **error)
{
    const struct snapshot *snapshot = context;
    return snapshot->format->exporter->finish(snapshot->export, snapshot->covered, out, error);
}

static bool write_snapshot(struct snapshot *snapshot, struct query *query, const char *output,
                           GError **error)
{
    const struct format *format = snapshot->format;
    g_auto(caveats_t) caveats = caveats_new();
    struct export_options options = snapshot->options;
    options.caveats = &caveats;
    snapshot->export = format->exporter->new (&options, error);
    if (!snapshot->export)
        return false;
    bool is_list =
        format->exporter == &folded_exporter || format->exporter == &stacks_json_exporter;
    const struct query_consumer consumer = {
        .add = format->exporter->add,
        .is_empty = format->exporter->is_empty,
        .context = snapshot->export,
        .summed = is_list && profile_can_use_summaries(snapshot->export),
        .events = format->events,
        .caveats = &caveats,
    };
    bool done = query_views(query, &consumer, error);
    snapshot->covered = query->covered;
    done = done && output_file_write(output, finish, snapshot, error);
    format->exporter->free(snapshot->export);
    return done;
}

enum exit_code command_snapshot(char **argv, GError **error)
{
    g_autofree char *output = NULL, *by = NULL, *kind = NULL, *format = NULL;
    g_autofree char *format_help = describe_formats();
    gboolean jvm_attach = false;
    const GOptionEntry entries[] = {
        OPTION_TEXT("output", 'o', &output, "Write this file, in the format of its ending", "FILE"),
        OPTION_TEXT("by", 0, &by, "Add a root frame: thread, pid, unit, container or pod", "WHAT"),
        OPTION_TEXT("kind", 0, &kind, "Which stacks: cpu, offcpu, wall or wakeup", "KIND"),
        OPTION_TEXT("format", 0, &format, format_help, "FORMAT"),
        OPTION_FLAG("jvm-attach", &jvm_attach, "With --pid and --duration: ask the JVM for names"),
        {0},
    };
    g_autoptr(GOptionContext) context = options_new(
        "Writes the stacks or a timeline, of the last minute unless told otherwise.", entries,
        "  profctl snapshot --pid 1234 | flamegraph.pl > cpu.svg\n"
        "  profctl snapshot --unit nginx --duration 10s -o nginx.folded\n"
        "  profctl snapshot --since 03:10 --until 03:15 --by container\n"
        "  profctl snapshot --kind offcpu -o blocked.pb.gz\n"
        "  profctl snapshot --pid 1234 -o threads.speedscope.json\n"
        "  profctl snapshot --duration 2s -o timeline.pftrace\n");
    g_auto(query_t) query = {0};
    struct snapshot snapshot = {0};
    if (!query_parse(&query, context, argv, error) ||
        !choose_format(format, output, query.options.json, &snapshot.format, error) ||
        (jvm_attach && !jvm_permit_check(&query, error)) ||
        !choose_options(&snapshot, kind, by, error) ||
        (snapshot.format->binary && !output_file_refuse_terminal(output, error)))
        return EXIT_USAGE;
    if (!output_file_check(output, error) || (jvm_attach && !jvm_permit(&query, true, error)))
        return EXIT_FAILED;
    bool written = write_snapshot(&snapshot, &query, output, error);
    if (jvm_attach)
        jvm_permit(&query, false, NULL);
    return written ? EXIT_DONE : EXIT_FAILED;
}
