#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/array.h"
#include "base/error.h"
#include "base/units.h"
#include "base/wall_time.h"
#include "profctl/pieces.h"
#include "profctl/query.h"
#include "profctl/source.h"
#include "profctl/table.h"

/* Only these members, and as text and numbers, whatever the meta file holds. */
static json_object *read_trigger(const struct holding *holding)
{
    g_autoptr(json_object) meta = holding_read_meta(holding);
    json_object *found = json_object_object_get(meta, "trigger");
    if (!found)
        return NULL;
    json_object *trigger = json_object_new_object();
    static const char *const numbers[] = {"pid", "tid", "wait_ns"}, *const texts[] = {"comm",
                                                                                      "process"};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        json_set_int(trigger, numbers[i], json_get_int(found, numbers[i]));
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        json_set_text(trigger, texts[i], json_get_text(found, texts[i]));
    json_set_time(trigger, "start", "start_ns", json_get_int(found, "start_ns"));
    json_set_bool(trigger, "ongoing", json_get_bool(found, "ongoing"));
    return trigger;
}

static json_object *describe(const struct holding *holding)
{
    json_object *row = json_object_new_object();
    g_autofree char *name = g_path_get_basename(holding->path);
    json_set_text(row, "name", name);
    json_set_text(row, "path", holding->path);
    json_set_text(row, "host", holding->host);
    json_set_time(row, "start", "start_ns", holding->span.since_ns);
    json_set_time(row, "end", "end_ns", holding->span.until_ns);
    json_set_uint(row, "bytes", holding->bytes);
    json_set_uint(row, "samples", holding->samples);
    json_set_uint(row, "samples_lost", holding->lost_samples);
    json_set_uint(row, "sched_lost", holding->lost_events);
    json_set_bool(row, "open", name[0] == '.');
    json_set_bool(row, "partial", holding->partial);
    json_set_text(row, "damage", holding->damage);
    if (holding->incident)
        json_set(row, "trigger", read_trigger(holding));
    return row;
}

static char *describe_notes(json_object *row)
{
    GString *text = g_string_new(NULL);
    json_object *trigger = json_object_object_get(row, "trigger");
    if (trigger) {
        g_autofree char *wait = format_duration(json_get_int(trigger, "wait_ns"));
        g_autofree char *time = format_time_local(json_get_int(trigger, "start_ns"));
        g_string_append_printf(text, "; %s (pid %" PRId64 ") waited %s%s at %s",
                               json_get_text(trigger, "comm") ?: "?", json_get_int(trigger, "pid"),
                               json_get_bool(trigger, "ongoing") ? "over " : "", wait, time);
    }
    if (json_get_bool(row, "open"))
        g_string_append(text, "; not yet published");
    if (json_get_bool(row, "partial"))
        g_string_append(text, "; some threads only");
    if (json_get_text(row, "damage"))
        g_string_append(text, "; damaged");
    if (json_get_int(row, "samples_lost") || json_get_int(row, "sched_lost"))
        g_string_append_printf(text, "; lost %" PRId64 " samples, %" PRId64 " events",
                               json_get_int(row, "samples_lost"), json_get_int(row, "sched_lost"));
    return g_string_free(g_string_erase(text, 0, (gssize)MIN(text->len, strlen("; "))), false);
}

static void add_rows(struct table *table, const char *kind, json_object *rows)
{
    for (size_t i = 0; i < json_length(rows); i++) {
        json_object *row = json_object_array_get_idx(rows, i);
        g_autofree char *start = format_time_local(json_get_int(row, "start_ns"));
        g_autofree char *size = format_size(json_get_int(row, "bytes"));
        g_autofree char *notes = describe_notes(row);
        table_cell(table, "%s", kind);
        table_cell(table, "%s", start);
        table_duration(table, json_get_int(row, "end_ns") - json_get_int(row, "start_ns"));
        table_cell(table, "%s", size);
        table_cell(table, "%s", json_get_text(row, "name"));
        table_cell(table, "%s", notes);
    }
}

static bool list(struct source *source, struct range range, bool json, GError **error)
{
    g_autoptr(GArray) holdings =
        source_sync(source, error) ? source_holdings(source, range, error) : NULL;
    if (!holdings)
        return false;
    g_autoptr(GArray) pieces = pieces_whole(holdings, range);
    g_autoptr(json_object) all = json_object_new_object();
    json_object *windows = json_object_new_array(), *incidents = json_object_new_array();
    json_set(all, "windows", windows);
    json_set(all, "incidents", incidents);
    const char *last_path = NULL;
    array_each (struct piece, piece, pieces) {
        const struct holding *holding = piece->holding;
        if (g_strcmp0(holding->path, last_path) == 0)
            continue;
        last_path = holding->path;
        if (holding->damage)
            say("%s", holding->damage);
        json_object_array_add(holding->incident ? incidents : windows, describe(holding));
    }
    if (!last_path)
        source_say_empty(source);
    if (json) {
        puts(json_line(all));
    } else if (last_path) {
        g_autoptr(table_t) table = table_new("<KIND|<START|LENGTH|SIZE|<FILE|<NOTES");
        add_rows(table, "window", windows);
        add_rows(table, "incident", incidents);
        table_print(table);
    }
    return true;
}

enum exit_code command_list(char **argv, GError **error)
{
    g_autofree char *since = NULL, *until = NULL, *at = NULL;
    g_auto(GStrv) from = NULL;
    const GOptionEntry entries[] = {
        OPTION_TEXT("since", 0, &since, "Only from this time on, such as 2h (ago) or 03:12",
                    "TIME"),
        OPTION_TEXT("until", 0, &until, "Only up to this time", "TIME"),
        OPTION_TEXT("at", 0, &at, "Only the minute around this time", "TIME"),
        OPTION_LIST("from", 0, &from, "List these recordings, and not profd's", "FILE|DIR"),
        {0},
    };
    g_autoptr(GOptionContext) context = options_new(
        "Lists the windows, and then the incidents with the waits that triggered them.", entries,
        "  profctl list --since 2h\n"
        "  profctl list --json | jq '.incidents[].trigger'\n");
    g_auto(common_options_t) options = {0};
    struct range range = RANGE_ALL;
    if (!parse_options(context, argv, &options, error) || !check_from(from, &options, error) ||
        (at && (since || until) &&
         !fail(error, EINVAL, "give only one of --since and --until, or --at")) ||
        !parse_range("--", since, until, at, &range, error))
        return EXIT_USAGE;
    g_autoptr(source_t) source =
        from ? source_new_files(from, error) : source_new_daemon(options.socket);
    return source && list(source, range, options.json, error) ? EXIT_DONE : EXIT_FAILED;
}
