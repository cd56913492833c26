#include "base/units.h"

#include <glib.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"

/* A table of units rises, and ends with an empty row. */
struct unit {
    uint64_t scale;
    const char *shown, *symbol;
    const char *other_names[5];
};

static const struct unit duration_units[] = {
    {1, "ns", "ns", {"nsec"}},
    {NS_PER_US, "us", "us", {"usec"}},
    {NS_PER_MS, "ms", "ms", {"msec", "millisecond", "milliseconds"}},
    {NS_PER_S, "s", "s", {"sec", "secs", "second", "seconds"}},
    {60 * NS_PER_S, "min", "m", {"mins", "minute", "minutes"}},
    {3600 * NS_PER_S, "h", "h", {"hr", "hrs", "hour", "hours"}},
    {86400 * NS_PER_S, "d", "d", {"day", "days"}},
    {0},
};

static const struct unit size_units[] = {
    {1, "B", "", {"byte", "bytes"}},
    {UINT64_C(1) << 10, "KiB", "K", {"KB", "Ki"}},
    {UINT64_C(1) << 20, "MiB", "M", {"MB", "Mi"}},
    {UINT64_C(1) << 30, "GiB", "G", {"GB", "Gi"}},
    {UINT64_C(1) << 40, "TiB", "T", {"TB", "Ti"}},
    {0},
};

static uint64_t scale_of(const struct unit *units, const char *name)
{
    for (const struct unit *unit = units; unit->scale; unit++) {
        bool matches =
            !g_ascii_strcasecmp(name, unit->shown) || !g_ascii_strcasecmp(name, unit->symbol);
        for (const char *const *other = unit->other_names; *other; other++)
            matches |= !g_ascii_strcasecmp(name, *other);
        if (matches)
            return unit->scale;
    }
    return 0;
}

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t");
}

/* Adds the number and unit at *text to *sum, and moves past them. */
static bool add_term(const struct unit *units, const char **text, uint64_t *sum)
{
    /* Integers throughout, so that 0.1s is exact; 19 digits times any scale fit in 128 bits. */
    unsigned __int128 value = 0;
    uint64_t divisor = 1;
    int digits = 0;
    bool fraction = false;
    const char *at = skip_spaces(*text);
    for (; g_ascii_isdigit(*at) || (*at == '.' && !fraction); at++) {
        if (*at == '.') {
            fraction = true;
            continue;
        }
        if (++digits > 19)
            return false;
        value = value * 10 + g_ascii_digit_value(*at);
        divisor *= fraction ? 10 : 1;
    }
    at = skip_spaces(at);
    size_t length = strspn(at, G_CSET_a_2_z G_CSET_A_2_Z);
    g_autofree char *name = g_strndup(at, length);
    uint64_t scale = scale_of(units, name);
    value = value * scale / divisor + *sum;
    if (!digits || !scale || value > INT64_MAX)
        return false;
    *sum = (uint64_t)value;
    *text = skip_spaces(at + length);
    return true;
}

bool parse_duration(const char *text, uint64_t *ns)
{
    /* To systemd, "6M" is six months: reading it as minutes would expire data early. */
    if (g_regex_match_simple("(?<![A-Za-z])M(?![A-Za-z])", text, G_REGEX_RAW, 0))
        return false;
    uint64_t sum = 0;
    if (strcmp(text, "0") != 0) {
        do {
            if (!add_term(duration_units, &text, &sum))
                return false;
        } while (*text);
    }
    *ns = sum;
    return true;
}

bool parse_size(const char *text, uint64_t *bytes)
{
    uint64_t sum = 0;
    if (!add_term(size_units, &text, &sum) || *text)
        return false;
    *bytes = sum;
    return true;
}

static char *format_rounded(const struct unit *unit, uint64_t value)
{
    /* What would round up to the next unit is shown in it. */
    while (unit[1].scale && value >= unit[1].scale - unit[1].scale / 2000)
        unit++;
    double number = (double)value / (double)unit->scale;
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    g_ascii_formatd(digits, sizeof(digits), number < 100 ? "%.3g" : "%.0f", number);
    return g_strconcat(digits, " ", unit->shown, NULL);
}

char *format_duration(uint64_t ns)
{
    return format_rounded(duration_units, ns);
}

char *format_size(uint64_t bytes)
{
    return format_rounded(size_units, bytes);
}

static char *format_exact(const struct unit *unit, uint64_t value)
{
    while (value && unit[1].scale && value % unit[1].scale == 0)
        unit++;
    return g_strdup_printf("%" PRIu64 "%s", value / unit->scale, unit->symbol);
}

char *format_duration_exact(uint64_t ns)
{
    return format_exact(duration_units, ns);
}

char *format_size_exact(uint64_t bytes)
{
    return format_exact(size_units, bytes);
}
