#include <errno.h>

#include "base/array.h"
#include "base/error.h"
#include "export/diff_formats.h"
#include "export/folded.h"
#include "export/html.h"
#include "profctl/diff_base.h"
#include "profctl/output_file.h"
#include "profctl/table.h"

enum {
    DEFAULT_ROWS = 20,
    NOISE_ROWS = 5, /* unless --limit says otherwise */
};

enum format {
    FORMAT_TABLE,
    FORMAT_JSON,
    FORMAT_FOLDED,
    FORMAT_HTML
};
static const char *const format_names[] = {"table", "json", "folded", "html", NULL};

struct comparison {
    struct diff *diff;
    enum side side; /* that is being read */
    struct caveats caveats[SIDES];
    GArray *changes;
    int format;
    unsigned rows, noise_rows;
};

static void add_view(void *context, const struct view *view)
{
    const struct comparison *comparison = context;
    diff_add(comparison->diff, comparison->side, view);
}

static bool has_no_samples(const void *context)
{
    const struct comparison *comparison = context;
    return !comparison->diff->sides[comparison->side].total_ns;
}

static bool read_side(struct comparison *comparison, enum side side, struct query *query,
                      GError **error)
{
    comparison->side = side;
    const struct query_consumer consumer = {add_view, has_no_samples, .context = comparison,
                                            .caveats = &comparison->caveats[side]};
    if (!query_views(query, &consumer, error)) {
        if (side == SIDE_BASE)
            g_prefix_error(error, "in the base: ");
        return false;
    }
    comparison->diff->sides[side].covered = query->covered;
    comparison->diff->sides[side].covered_ns = query->covered_ns;
    return !has_no_samples(comparison) ||
           fail(error, ENODATA, "nothing to compare: the %s selection has no samples",
                side == SIDE_BASE ? "base" : "current");
}

static bool compare(struct comparison *comparison, struct query *query,
                    const struct diff_base *base, GError **error)
{
    if (!read_side(comparison, SIDE_CURRENT, query, error))
        return false;
    say("and in the base:");
    struct query base_query = diff_base_query(base, query);
    if (!read_side(comparison, SIDE_BASE, &base_query, error))
        return false;
    if (!base->from && !base->pid_words && base_query.covered.since_ns < query->covered.until_ns &&
        query->covered.since_ns < base_query.covered.until_ns)
        say("the two ranges overlap, which hides changes; part them with --since or --base-until");
    diff_finish(comparison->diff);
    g_autofree char *pooled = stable_names_pooled(comparison->diff->names);
    if (pooled)
        say("unnamed code is compared as a whole, since the sides differ in these files "
            "(--debug-dir can name it): %s",
            pooled);
    return true;
}

static void add_row(struct table *table, const struct change *change)
{
    double base = change->share[SIDE_BASE], current = change->share[SIDE_CURRENT];
    table_colour(table, (enum colour[]){COLOUR_RED, COLOUR_BLUE, COLOUR_PLAIN}[change->verdict]);
    table_cell(table, "%+.2f", 100 * (current - base));
    table_colour(table, COLOUR_PLAIN);
    table_cell(table, "%.2f%%", 100 * base);
    table_cell(table, "%.2f%%", 100 * current);
    table_cell(table, "%.4f", change->rate[SIDE_BASE]);
    table_cell(table, "%.4f", change->rate[SIDE_CURRENT]);
    table_cell(table, "%+.1f", change->z);
    table_cell(table, "%s%s", change->name, change->with_callees ? " (with callees)" : "");
}

/* Returns how many there are. */
static unsigned print_section(const GArray *changes, enum verdict verdict, const char *title,
                              unsigned rows)
{
    g_autoptr(table_t) table = table_new("CHANGE|BASE|NOW|BASE CPU/s|NOW CPU/s|Z|<FUNCTION");
    unsigned count = 0;
    array_each (struct change, change, changes)
        if (change->verdict == verdict && count++ < rows)
            add_row(table, change);
    if (count > rows)
        printf("\n%s (%u of %u):\n", title, rows, count);
    else if (count)
        printf("\n%s:\n", title);
    if (count)
        table_print(table);
    return count;
}

static void print_table(const struct comparison *comparison)
{
    const struct diff_side *sides = comparison->diff->sides;
    printf("CPU-seconds per second: %.3f in the base (%" G_GUINT64_FORMAT
           " samples), %.3f now (%" G_GUINT64_FORMAT " samples)\n",
           diff_rate(&sides[SIDE_BASE], sides[SIDE_BASE].total_ns), sides[SIDE_BASE].samples,
           diff_rate(&sides[SIDE_CURRENT], sides[SIDE_CURRENT].total_ns),
           sides[SIDE_CURRENT].samples);
    unsigned flagged =
        print_section(comparison->changes, VERDICT_COSTLIER, "Costlier", comparison->rows);
    flagged += print_section(comparison->changes, VERDICT_CHEAPER, "Cheaper", comparison->rows);
    if (!flagged)
        puts("No function's share changed by more than noise.");
    print_section(comparison->changes, VERDICT_NOISE,
                  flagged ? "Within noise, once those are set aside" : "Within noise",
                  comparison->noise_rows);
}

static bool write_data(void *context, FILE *out, GError **error)
{
    const struct comparison *comparison = context;
    if (comparison->format == FORMAT_HTML)
        return export_diff_html(comparison->diff, comparison->changes, comparison->caveats, out,
                                error);
    if (comparison->format == FORMAT_JSON)
        export_diff_json(comparison->diff, comparison->changes, out);
    else
        export_diff_folded(comparison->diff, out);
    return true;
}

static bool choose_format(const char *text, bool json, const char *output, int *format,
                          GError **error)
{
    for (int i = 0; output && format_names[i]; i++)
        if (g_strcmp0(strrchr(output, '.') ? strrchr(output, '.') + 1 : NULL, format_names[i]) == 0)
            *format = i;
    if (!parse_choice("--format", text ?: (json ? "json" : NULL), format_names, format, error))
        return false;
    if (json && *format != FORMAT_JSON)
        return fail(error, EINVAL, "give only one of --json and --format");
    return !output || *format != FORMAT_TABLE ||
           fail(error, EINVAL,
                "-o %s needs a format: end it in .html, .folded or .json, or give one of those as "
                "--format",
                output);
}

enum exit_code command_diff(char **argv, GError **error)
{
    g_autofree char *output = NULL, *format = NULL, *rows = NULL;
    const GOptionEntry entries[] = {
        OPTION_TEXT("format", 0, &format, "table (the default), json, folded or html", "FORMAT"),
        OPTION_TEXT("output", 'o', &output, "Write this file; its ending picks the format", "FILE"),
        OPTION_TEXT("limit", 'n', &rows, "Show this many rows of each table; 0 is all", "ROWS"),
        {0},
    };
    g_autoptr(GOptionContext) context = options_new(
        "Shows which functions got costlier than in a base, and whether by more than noise.",
        entries,
        "  profctl diff --unit api --since 10m --base-since 70m --base-until 60m\n"
        "  profctl diff --pid 1234 --base-pid 1187 --since 5m\n"
        "  profctl diff --from after.rec --base-from before.rec -o diff.html\n");
    g_auto(diff_base_t) base = {0};
    diff_base_add_options(&base, context);
    g_auto(query_t) query = {0};
    g_auto(caveats_t) of_base = caveats_new(), of_current = caveats_new();
    struct comparison comparison = {
        .caveats = {of_base, of_current}, .rows = DEFAULT_ROWS, .noise_rows = NOISE_ROWS};
    if (!query_parse(&query, context, argv, error) || !diff_base_parse(&base, error) ||
        !choose_format(format, query.options.json, output, &comparison.format, error) ||
        !parse_limit(rows, &comparison.rows, error) ||
        !parse_limit(rows, &comparison.noise_rows, error))
        return EXIT_USAGE;

    g_autoptr(diff_t) diff = comparison.diff = diff_new(folded_profile_new(STACKS_CPU, GROUP_NONE));
    if (!output_file_check(output, error) || !compare(&comparison, &query, &base, error))
        return EXIT_FAILED;
    g_autoptr(GArray) changes = comparison.changes = diff_changes(diff);
    if (comparison.format == FORMAT_TABLE)
        print_table(&comparison);
    else if (!output_file_write(output, write_data, &comparison, error))
        return EXIT_FAILED;
    return EXIT_DONE;
}
