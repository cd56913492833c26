#include "profctl/command.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "control/protocol.h"

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *bytes = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *line = text_printable(bytes);
    fprintf(stderr, "profctl: %s\n", line);
}

enum exit_code run_command(const char *command, enum exit_code run(char **argv, GError **error),
                           char **argv)
{
    g_autofree char *name = g_strconcat("profctl ", command, NULL);
    g_set_prgname(name);
    g_autoptr(GError) error = NULL;
    enum exit_code code = run(argv, &error);
    if (error && code == EXIT_USAGE)
        say("%s (see '%s --help')", error->message, name);
    else if (error)
        say("%s", error->message);
    return code;
}

enum exit_code finish_output(enum exit_code code)
{
    if (fflush(stdout) != 0 || ferror(stdout)) {
        say("cannot write the output: %s", g_strerror(errno));
        return EXIT_FAILED;
    }
    return code;
}

void common_options_clear(struct common_options *options)
{
    g_clear_pointer(&options->socket, g_free);
}

GOptionContext *options_new(const char *summary, const GOptionEntry *entries, const char *examples)
{
    GOptionContext *context = g_option_context_new(NULL);
    g_option_context_set_summary(context, summary);
    g_autofree char *description = g_strconcat("Examples:\n", examples, NULL);
    g_option_context_set_description(context, description);
    if (entries)
        g_option_context_add_main_entries(context, entries, NULL);
    return context;
}

bool parse_options(GOptionContext *context, char **argv, struct common_options *options,
                   GError **error)
{
    const GOptionEntry entries[] = {
        OPTION_TEXT("socket", 0, &options->socket,
                    "profd's socket ($PROFD_SOCKET, or " CONTROL_DEFAULT_SOCKET ")", "PATH"),
        OPTION_FLAG("json", &options->json, "Write JSON"),
        {0},
    };
    g_option_context_add_main_entries(context, entries, NULL);
    g_auto(GStrv) rest = g_strdupv(argv);
    if (!g_option_context_parse_strv(context, &rest, error))
        return false;
    if (rest[1])
        return fail(error, EINVAL, "unexpected argument '%s'", rest[1]);

    options->socket_given = options->socket;
    const char *from_environment = g_getenv("PROFD_SOCKET");
    if (!options->socket)
        options->socket = g_strdup(from_environment && *from_environment ? from_environment
                                                                         : CONTROL_DEFAULT_SOCKET);
    return true;
}

bool parse_choice(const char *option, const char *text, const char *const *choices, int *index,
                  GError **error)
{
    for (int i = 0; text && choices[i]; i++) {
        if (strcmp(text, choices[i]) == 0) {
            *index = i;
            return true;
        }
    }
    g_autofree char *allowed = g_strjoinv(", ", (char **)choices);
    return !text || fail(error, EINVAL, "%s cannot be '%s'; allowed: %s", option, text, allowed);
}

bool parse_grouping(const char *text, enum grouping *grouping, GError **error)
{
    static const char *const names[] = {"thread",    "pid", "process", "unit",
                                        "container", "pod", NULL};
    static const enum grouping values[] = {GROUP_THREAD, GROUP_PROCESS,   GROUP_PROCESS,
                                           GROUP_UNIT,   GROUP_CONTAINER, GROUP_POD};
    int index = -1;
    if (!parse_choice("--by", text, names, &index, error))
        return false;
    if (index >= 0)
        *grouping = values[index];
    return true;
}

bool parse_limit(const char *text, unsigned *limit, GError **error)
{
    guint64 rows = *limit;
    if (text && !g_ascii_string_to_unsigned(text, 10, 0, UINT_MAX, &rows, NULL))
        return fail(error, EINVAL, "--limit cannot be '%s'; give a number of rows, or 0 for all",
                    text);
    *limit = rows ? (unsigned)rows : UINT_MAX;
    return true;
}
