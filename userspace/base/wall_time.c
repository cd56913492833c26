#include "base/wall_time.h"

#include <glib.h>
#include <string.h>

#include "base/clock.h"
#include "base/units.h"

static GDateTime *date_of(int64_t ns)
{
    g_autoptr(GDateTime) epoch = g_date_time_new_from_unix_utc(0);
    return g_date_time_add(epoch, ns / NS_PER_US);
}

static GDateTime *local_date_of(int64_t ns)
{
    g_autoptr(GDateTime) utc = date_of(ns);
    return g_date_time_to_local(utc);
}

char *format_time_utc(int64_t ns)
{
    g_autoptr(GDateTime) date = date_of(ns);
    return g_date_time_format(date, "%FT%T.%fZ");
}

char *format_time_local(int64_t ns)
{
    g_autoptr(GDateTime) date = local_date_of(ns);
    char *text = g_date_time_format(date, "%F %T.%f");
    text[strlen(text) - 3] = '\0';
    return text;
}

static bool parse_date(const char *text, int64_t *ns)
{
    /* GLib wants every field, each with two digits. */
    g_autoptr(GRegex) pattern = g_regex_new("^(\\d{4}-\\d\\d-\\d\\d)"
                                            "(?:[T ](\\d\\d?)(:\\d\\d)(:\\d\\d(?:\\.\\d+)?)?"
                                            " ?(Z|[+-][\\d:]+)?)?$",
                                            G_REGEX_RAW, 0, NULL);
    g_autofree char *upper = g_ascii_strup(text, -1);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(pattern, upper, 0, &match))
        return false;
    static const char *const defaults[] = {"", "00", ":00", ":00", ""};
    g_autoptr(GString) full = g_string_new(NULL);
    for (int i = 0; i < (int)G_N_ELEMENTS(defaults); i++) {
        g_autofree char *field = g_match_info_fetch(match, i + 1);
        if (i == 1)
            g_string_append(full, field && strlen(field) == 1 ? "T0" : "T");
        g_string_append(full, field && *field ? field : defaults[i]);
    }

    g_autoptr(GTimeZone) local = g_time_zone_new_local();
    g_autoptr(GDateTime) date = g_date_time_new_from_iso8601(full->str, local);
    if (!date || ABS(g_date_time_to_unix(date)) >= INT64_MAX / NS_PER_S)
        return false;
    *ns = g_date_time_to_unix(date) * NS_PER_S + g_date_time_get_microsecond(date) * NS_PER_US;
    return true;
}

static bool parse_time_of_day(const char *text, int64_t latest_ns, int64_t *ns)
{
    g_autoptr(GDateTime) today = local_date_of(latest_ns);
    for (int days = 0; days >= -1; days--) {
        g_autoptr(GDateTime) day = g_date_time_add_days(today, days);
        g_autofree char *date = g_date_time_format(day, "%F");
        g_autofree char *full = g_strconcat(date, " ", text, NULL);
        if (!parse_date(full, ns))
            return false;
        if (*ns <= latest_ns)
            break;
    }
    return true;
}

bool parse_time(const char *text, int64_t now_ns, int64_t latest_ns, int64_t *ns)
{
    uint64_t length = 0;
    if (*text == '@') {
        g_autofree char *seconds = g_strconcat(text + 1, "s", NULL);
        if (text[1 + strspn(text + 1, "0123456789.")] || !parse_duration(seconds, &length))
            return false;
        *ns = (int64_t)length;
        return true;
    }
    g_autofree char *ago = g_strndup(text, strlen(text) - (g_str_has_suffix(text, "ago") ? 3 : 0));
    if (strcmp(text, "now") == 0 || parse_duration(ago, &length)) {
        *ns = now_ns - (int64_t)length;
        return true;
    }
    return parse_date(text, ns) || parse_time_of_day(text, latest_ns, ns);
}
