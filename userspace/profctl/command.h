/* The commands, and what they share: options, messages and exit codes. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "analysis/profile.h"

enum exit_code {
    EXIT_DONE,
    EXIT_FAILED,
    EXIT_USAGE,
    EXIT_UNHEALTHY,
};

/* argv is without the command's name. A command that returns 1 or 2 has set error. */
enum exit_code command_status(char **argv, GError **error);
enum exit_code command_snapshot(char **argv, GError **error);
enum exit_code command_top(char **argv, GError **error);
enum exit_code command_diff(char **argv, GError **error);
enum exit_code command_why(char **argv, GError **error);
enum exit_code command_stacks(char **argv, GError **error);
enum exit_code command_count(char **argv, GError **error);
enum exit_code command_sched(char **argv, GError **error);
enum exit_code command_list(char **argv, GError **error);
/* Returns the status of a command that it ran. */
enum exit_code command_record(char **argv, GError **error);
enum exit_code command_push(char **argv, GError **error);

/* Says the command's error, if it has one. */
enum exit_code run_command(const char *command, enum exit_code run(char **argv, GError **error),
                           char **argv);
/* Turns code into a failure if standard output could not be written. */
enum exit_code finish_output(enum exit_code code);

/* One harmless line on stderr. */
void say(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* The options of every command. */
typedef struct common_options {
    char *socket; /* never NULL after parse_options() */
    bool socket_given;
    gboolean json;
} common_options_t;

void common_options_clear(struct common_options *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(common_options_t, common_options_clear)

/* Values are taken as bytes, whatever the locale: that is what GLib's FILENAME means. */
#define OPTION_TEXT(name, letter, target, help, value)              \
    {                                                               \
        name, letter, 0, G_OPTION_ARG_FILENAME, target, help, value \
    }
#define OPTION_LIST(name, letter, target, help, value)                    \
    {                                                                     \
        name, letter, 0, G_OPTION_ARG_FILENAME_ARRAY, target, help, value \
    }
#define OPTION_FLAG(name, target, help)                   \
    {                                                     \
        name, 0, 0, G_OPTION_ARG_NONE, target, help, NULL \
    }

/* entries may be NULL. */
GOptionContext *options_new(const char *summary, const GOptionEntry *entries, const char *examples);
/* Exits after --help. */
bool parse_options(GOptionContext *context, char **argv, struct common_options *options,
                   GError **error);

/* These leave the result as it is if text is NULL. choices ends with NULL. */
bool parse_choice(const char *option, const char *text, const char *const *choices, int *index,
                  GError **error);
bool parse_grouping(const char *text, enum grouping *grouping, GError **error);
/* Of --limit, where 0 is none. */
bool parse_limit(const char *text, unsigned *limit, GError **error);
