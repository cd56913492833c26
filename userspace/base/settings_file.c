#include "base/settings_file.h"

#include <errno.h>
#include <ini.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

enum {
    FILE_BYTES_MAX = 1 << 20,
    LINE_BYTES_MAX = 2 * PATH_MAX
};

/* Debian's inih takes its limit, 200 bytes unless told, at run time. Other builds lack this. */
#pragma weak ini_max_line
extern int ini_max_line; /* NOLINT(readability-redundant-declaration) */

struct parser {
    settings_taker *take;
    void *context;
    const char *rest;
    int line;
    GError *error; /* stops the parser, so it belongs to the last line read */
};

/*
 * Text copied from a page, or joined from files, has no-break spaces, byte-order marks and other
 * characters that nobody sees. Outside quotes, a line is read as it looks.
 */
static char *line_as_seen(const char *start, size_t length)
{
    GString *line = g_string_sized_new(length);
    char quote = '\0';
    for (const char *at = start, *next; at < start + length; at = next) {
        gunichar character = g_utf8_get_char_validated(at, start + length - at);
        next = g_unichar_validate(character) ? g_utf8_next_char(at) : at + 1;
        GUnicodeType type = g_unichar_type(character);
        if (*at == quote)
            quote = '\0';
        else if (!quote && (*at == '"' || *at == '\''))
            quote = *at;
        if (!quote && type == G_UNICODE_SPACE_SEPARATOR)
            g_string_append_c(line, ' ');
        else if (quote || type != G_UNICODE_FORMAT)
            g_string_append_len(line, at, next - at);
    }
    return g_strchug(g_string_free(line, false));
}

/* inih counts lines but does not tell its handler, and would join an indented one to the last. */
static char *next_line(char *line, int size, void *context)
{
    struct parser *parser = context;
    if (!*parser->rest || parser->error)
        return NULL;
    size_t length = strcspn(parser->rest, "\r\n");
    g_autofree char *seen = line_as_seen(parser->rest, length);
    parser->rest += length;
    parser->rest += *parser->rest == '\r';
    parser->rest += *parser->rest == '\n';
    parser->line++;
    if (g_strlcpy(line, *seen == '#' || *seen == ';' ? "" : seen, size) < (size_t)size)
        return line;
    fail(&parser->error, EINVAL, "the line is longer than %d bytes", size - 1);
    return NULL;
}

/* The value without its quotes or a # comment after it. Backslashes stay: cgroup names have them.
 */
static char *bare_value(const char *text, GError **error)
{
    if (*text != '"' && *text != '\'') {
        size_t length = 0;
        while (text[length] &&
               (text[length] != '#' || (length && !g_ascii_isspace(text[length - 1]))))
            length++;
        return g_strchomp(g_strndup(text, length));
    }
    const char *end = strchr(text + 1, *text);
    const char *after = end ? end + 1 + strspn(end + 1, " \t") : NULL;
    if (!after || (*after && *after != '#')) {
        fail(error, EINVAL, "the quotes must enclose the whole value, and no ' ;'");
        return NULL;
    }
    return g_strndup(text + 1, end - text - 1);
}

/* Any text is a path, so these would be taken for one that nobody meant. */
static bool check_value(const char *text, const char *value, GError **error)
{
    if (!g_utf8_validate(value, -1, NULL))
        return fail(error, EINVAL, "the value is in another encoding; save the file as UTF-8");
    if (g_regex_match_simple("^[\\p{Pi}\\p{Pf}\\x{201a}\\x{201e}`]", value, 0, 0))
        return fail(error, EINVAL, "the value has typographic quotes; use \" or none");
    if (*text == '~' || *text == '$')
        return fail(error, EINVAL, "%c is not expanded; write the value in full", *text);
    return *text != '=' || fail(error, EINVAL, "put a single = between the key and the value");
}

static int take_setting(void *context, const char *section, const char *name, const char *text)
{
    struct parser *parser = context;
    if (*section && g_ascii_strcasecmp(section, "profd") != 0) {
        g_autofree char *shown = g_strescape(section, NULL);
        return fail(&parser->error, EINVAL, "unknown section [%s]; use [profd], or none", shown);
    }
    g_autofree char *value = bare_value(text, &parser->error);
    if (value && check_value(text, value, &parser->error))
        return parser->take(parser->context, name, value, &parser->error);
    g_autofree char *shown = g_strescape(name, NULL);
    g_prefix_error(&parser->error, "%.100s: ", shown);
    return false;
}

bool settings_file_read(const char *path, bool must_exist, settings_taker take, void *context,
                        GError **error)
{
    FILE *file = fopen(path, "re");
    if (!file && errno == ENOENT && !must_exist)
        return true;
    g_autofree char *text = g_malloc0(FILE_BYTES_MAX + 2);
    size_t length = file ? fread(text, 1, FILE_BYTES_MAX + 1, file) : 0;
    int cause = !file || ferror(file) ? errno : 0;
    g_clear_pointer(&file, fclose);
    if (cause)
        return fail(error, cause,
                    "cannot read the configuration file %s: %s; check its path and mode", path,
                    g_strerror(cause));
    if (length > FILE_BYTES_MAX)
        return fail(error, EFBIG, "%s: a configuration file may have at most 1 MiB", path);
    if (strlen(text) != length)
        return fail(error, EINVAL, "%s: has NUL bytes, as UTF-16 does; save it as UTF-8", path);

    if (&ini_max_line)
        ini_max_line = LINE_BYTES_MAX;
    struct parser parser = {.take = take, .context = context, .rest = text};
    int wrong_line = ini_parse_stream(next_line, &parser, take_setting, &parser);
    g_autoptr(GError) last = parser.error;
    if (last && (!wrong_line || wrong_line == parser.line))
        return fail(error, last->code, "%s:%d: %s", path, parser.line, last->message);
    if (wrong_line)
        return fail(error, EINVAL, "%s:%d: expected 'key = value', or a comment that starts with #",
                    path, wrong_line);
    return true;
}
