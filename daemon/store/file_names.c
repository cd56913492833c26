#include "store/file_names.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "export/window_files.h"

#define STAMP_FORMAT "%Y%m%dT%H%M%SZ"
#define GZIP_SUFFIX ".gz"

enum {
    HOST_BYTES_MAX = 64
};

static bool traced_scheduler(const struct rec_header *header)
{
    return header->sched;
}

static bool took_blocked_stacks(const struct rec_header *header)
{
    return header->offcpu;
}

const struct file_kind file_kinds[] = {
    [FILE_META] = {.suffix = ".meta.json"},
    [FILE_RECORDING] = {.suffix = ".rec"},
    {.suffix = ".cpu.folded", .export = export_window_cpu_folded},
    {.suffix = ".sched.json", .export = export_window_sched_json, .applies = traced_scheduler},
    {.suffix = ".offcpu.folded",
     .export = export_window_offcpu_folded,
     .applies = took_blocked_stacks},
    {0},
};

/* Whatever the host is called, its files are no path, hidden file, option or shell syntax. */
static GQuark safe_host(const char *host)
{
    char safe[HOST_BYTES_MAX + 1];
    g_strlcpy(safe, host && *host ? host : "unknown", sizeof(safe));
    g_strcanon(safe, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-.", '_');
    if (!g_ascii_isalnum(safe[0]))
        safe[0] = '_';
    return g_quark_from_string(safe);
}

struct window_name window_name_new(const char *host, int64_t start_ns)
{
    return (struct window_name){MAX(start_ns, 0) / NS_PER_S, safe_host(host), 1};
}

bool file_has_form(int kind, int form)
{
    return kind >= FILE_FIRST_TEXT || !(form & FORM_GZIP);
}

struct file_name file_name(struct window_name window, int kind, int form)
{
    char stamp[sizeof("20270102T091200Z")] = "";
    struct tm time;
    strftime(stamp, sizeof(stamp), STAMP_FORMAT, gmtime_r(&(time_t){window.second}, &time));
    char counter[sizeof("_4294967295")] = "";
    if (window.counter > 1)
        snprintf(counter, sizeof(counter), "_%u", window.counter);

    struct file_name name;
    snprintf(name.text, sizeof(name.text), "%s%s_%s%s%s%s", form & FORM_WORK ? "." : "",
             g_quark_to_string(window.host), stamp, counter, file_kinds[kind].suffix,
             form & FORM_GZIP ? GZIP_SUFFIX : "");
    return name;
}

static bool cut_suffix(char *text, const char *suffix)
{
    if (!g_str_has_suffix(text, suffix))
        return false;
    text[strlen(text) - strlen(suffix)] = '\0';
    return true;
}

/* Cuts off what follows the last underscore, and returns that. */
static const char *cut_part(char *text)
{
    char *underscore = strrchr(text, '_');
    if (!underscore)
        return "";
    *underscore = '\0';
    return underscore + 1;
}

/* Lenient: the caller spells the name again and compares. */
static bool parse_window_name(char *text, struct window_name *window)
{
    uint32_t counter = g_str_has_suffix(text, "Z") ? 1 : strtoul(cut_part(text), NULL, 10);
    struct tm time = {0};
    if (!strptime(cut_part(text), STAMP_FORMAT, &time))
        return false;
    int64_t second = timegm(&time);
    if (second < 0 || second > INT64_MAX / NS_PER_S)
        return false;
    *window = (struct window_name){second, safe_host(text), counter};
    return true;
}

bool file_name_parse(const char *text, struct window_name *window, int *kind, int *form)
{
    struct file_name rest;
    *form = text[0] == '.' ? FORM_WORK : FORM_PLAIN;
    g_strlcpy(rest.text, text + (text[0] == '.'), sizeof(rest.text));
    if (cut_suffix(rest.text, GZIP_SUFFIX))
        *form |= FORM_GZIP;
    for (*kind = 0; file_kinds[*kind].suffix; ++*kind)
        if (cut_suffix(rest.text, file_kinds[*kind].suffix))
            return file_has_form(*kind, *form) && parse_window_name(rest.text, window) &&
                   strcmp(file_name(*window, *kind, *form).text, text) == 0;
    return false;
}
