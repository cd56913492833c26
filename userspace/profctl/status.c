#include <inttypes.h>
#include <json.h>
#include <json_visit.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wall_time.h"
#include "control/client.h"
#include "profctl/command.h"

G_GNUC_PRINTF(2, 3) static void print_line(const char *label, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *bytes = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *text = text_printable(bytes);
    printf("%-10s %s\n", label, text);
}

static void print_list(const char *label, json_object *list)
{
    for (size_t i = 0; i < json_length(list); i++)
        print_line(label, "%s", json_object_get_string(json_object_array_get_idx(list, i)) ?: "");
}

/* Appends ", 3 ring full" for each count above zero, whichever counts this daemon has. */
static void append_counts(GString *text, json_object *counts)
{
    if (!json_object_is_type(counts, json_type_object))
        return;
    json_object_object_foreach(counts, key, count)
    {
        g_autofree char *name = g_strdelimit(g_strdup(key), "_", ' ');
        if (json_object_get_int64(count) > 0)
            g_string_append_printf(text, "%s%s: %" PRId64, text->len ? ", " : "", name,
                                   json_object_get_int64(count));
    }
}

static void print_counts(const char *label, json_object *parent, const char *key)
{
    g_autoptr(GString) text = g_string_new(NULL);
    append_counts(text, json_object_object_get(parent, key));
    if (text->len)
        print_line(label, "%s", text->str);
}

static uint64_t seconds_as_ns(json_object *status, const char *key)
{
    double seconds = json_object_get_double(json_object_object_get(status, key));
    return seconds > 0 ? (uint64_t)(MIN(seconds, 1e10) * NS_PER_S) : 0;
}

static void print_daemon(json_object *status)
{
    uint64_t up_ns = seconds_as_ns(status, "uptime_seconds");
    uint64_t cpu_ns = seconds_as_ns(status, "cpu_seconds");
    g_autofree char *up = format_duration(up_ns), *cpu = format_duration(cpu_ns);
    g_autofree char *memory = format_size(json_get_int(status, "memory_bytes"));
    g_autofree char *budget = format_size(json_get_int(status, "memory_budget_bytes"));
    print_line("daemon", "profd %s, pid %" PRId64 ", up %s", json_get_text(status, "version") ?: "",
               json_get_int(status, "pid"), up);
    print_line("sampling", "%" PRId64 " Hz on %" PRId64 " CPUs", json_get_int(status, "hz"),
               json_get_int(status, "cpus"));
    if (json_get_int(status, "extra_hz"))
        print_line(" and", "%" PRId64 " Hz for a client that asked with --hz",
                   json_get_int(status, "extra_hz"));
    print_line("scope", "%s", json_get_text(status, "scope") ?: "");
    print_line("cpu", "%s, %.2f%% of one CPU; it may average %" PRId64 "%%", cpu,
               up_ns ? 100 * (double)cpu_ns / (double)up_ns : 0,
               json_get_int(status, "cpu_budget_percent"));
    print_line("memory", "%s of %s", memory, budget);
    print_line("open files", "%" PRId64 " of %" PRId64, json_get_int(status, "descriptors"),
               json_get_int(status, "descriptor_budget"));
    print_counts("shed", status, "shed");
}

static void print_history(json_object *status)
{
    json_object *history = json_object_object_get(status, "history");
    int64_t oldest_ns = json_get_int(history, "oldest_ns");
    g_autofree char *oldest = format_time_local(oldest_ns);
    g_autofree char *size = format_size(json_get_int(history, "bytes"));
    g_autofree char *limit = format_size(json_get_int(history, "retain_bytes"));
    if (oldest_ns)
        print_line("history", "back to %s", oldest);
    print_line("files", "%" PRId64 " windows, %s of %s, in %s", json_get_int(history, "windows"),
               size, limit, json_get_text(status, "dir") ?: "");
}

static void print_flight(json_object *status)
{
    json_object *flight = json_object_object_get(status, "flight_recorder");
    json_object *incidents = json_object_object_get(status, "incidents");
    g_autofree char *reach = format_duration(seconds_as_ns(flight, "seconds"));
    g_autofree char *size = format_size(json_get_int(flight, "bytes"));
    print_line("events", "the last %s are in memory, in %s", reach, size);
    print_line("incidents",
               "%" PRId64 " kept; since the start %" PRId64 " saved, %" PRId64 " failed, %" PRId64
               " long waits skipped",
               json_get_int(incidents, "kept"), json_get_int(incidents, "saved"),
               json_get_int(incidents, "failed"), json_get_int(incidents, "waits_skipped"));
}

static void print_totals(json_object *status)
{
    json_object *samples = json_object_object_get(status, "samples");
    json_object *map = json_object_object_get(status, "stack_map");
    json_object *sched = json_object_object_get(status, "sched");
    print_line("samples",
               "%" PRId64 " kept, %" PRId64 " lost; %" PRId64 " missed, %" PRId64
               " truncated, %" PRId64 " with unnamed frames",
               json_get_int(samples, "total"), json_get_int(samples, "lost"),
               json_get_int(samples, "missed"), json_get_int(samples, "truncated"),
               json_get_int(samples, "with_unnamed_frames"));
    print_counts(" lost", samples, "lost_by_cause");
    print_counts(" truncated", samples, "truncated_by_cause");
    print_line("unwinding", "%" PRId64 " stacks in the kernel, %" PRId64 " in the daemon",
               json_get_int(samples, "walked_in_kernel"),
               json_get_int(samples, "walked_in_daemon"));
    print_line("stack map",
               "%" PRId64 " of %" PRId64 " entries, %" PRId64 " resizes, %" PRId64 " spills",
               json_get_int(map, "used"), json_get_int(map, "capacity"),
               json_get_int(map, "resizes"), json_get_int(map, "spills"));
    print_line("scheduler", "%" PRId64 " events, %" PRId64 " lost", json_get_int(sched, "events"),
               json_get_int(sched, "lost"));
    print_counts(" lost", sched, "lost_by_cause");
    print_counts("names", status, "names");
}

static void print_status(json_object *status)
{
    print_line("status", "%s", json_get_bool(status, "healthy") ? "healthy" : "UNHEALTHY");
    print_list(" because", json_object_object_get(status, "reasons"));
    print_daemon(status);
    print_history(status);
    print_flight(status);
    print_totals(status);
    print_list("note", json_object_object_get(status, "notes"));
}

static int make_printable(json_object *value, int flags G_GNUC_UNUSED,
                          json_object *parent G_GNUC_UNUSED, const char *key G_GNUC_UNUSED,
                          size_t *index G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
    if (json_object_is_type(value, json_type_string)) {
        g_autofree char *text = text_printable(json_object_get_string(value));
        json_object_set_string(value, text);
    }
    return JSON_C_VISIT_RETURN_CONTINUE;
}

enum exit_code command_status(char **argv, GError **error)
{
    g_autoptr(GOptionContext) context =
        options_new("Shows whether profd is healthy, what it costs, and how far back it reaches.\n"
                    "Exits with 3 if it is unhealthy.",
                    NULL,
                    "  profctl status\n"
                    "  profctl status --json | jq .samples.lost\n");
    g_auto(common_options_t) options = {0};
    if (!parse_options(context, argv, &options, error))
        return EXIT_USAGE;
    g_autoptr(json_object) reply =
        control_call(options.socket, control_request_new("status"), NULL, error);
    if (!reply)
        return EXIT_FAILED;
    if (!json_get_bool(reply, "synced"))
        say("profd is behind, so the latest seconds may not be counted yet");

    json_object *status = json_object_object_get(reply, "status");
    if (options.json) {
        json_c_visit(status, 0, make_printable, NULL);
        puts(json_object_to_json_string_ext(status, JSON_C_TO_STRING_PRETTY |
                                                        JSON_C_TO_STRING_SPACED |
                                                        JSON_C_TO_STRING_NOSLASHESCAPE));
    } else {
        print_status(status);
    }
    return json_get_bool(status, "healthy") ? EXIT_DONE : EXIT_UNHEALTHY;
}
