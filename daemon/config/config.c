#include "config/config.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "config/files.h"
#include "config/keys.h"

#define DEFAULT_FILE "/etc/profd/profd.conf"

static const struct {
    const char *name;
    char letter;
    enum config_action action;
    const char *help;
} actions[] = {
    {"check-config", 0, CONFIG_CHECK_CONFIG, "validate the configuration, print it and exit"},
    {"check-host", 0, CONFIG_CHECK_HOST, "say what this kernel allows and exit"},
    {"version", 'V', CONFIG_VERSION, "print the version and exit"},
    {"help", 'h', CONFIG_HELP, "print this and exit"},
};

struct flags {
    char *file;
    gboolean wanted[G_N_ELEMENTS(actions)];
    size_t key_count;
    GStrv *values; /* for each key, what its flags gave, or NULL */
};

static void flags_clear(struct flags *flags)
{
    for (size_t i = 0; i < flags->key_count; i++)
        g_strfreev(flags->values[i]);
    g_free(flags->values);
    g_free(flags->file);
}

static void add_option(GOptionContext *context, GOptionEntry entry)
{
    g_option_context_add_main_entries(context, (GOptionEntry[]){entry, {0}}, NULL);
}

static bool flags_parse(struct flags *flags, char *const *argv, GError **error)
{
    while (config_keys[flags->key_count].name)
        flags->key_count++;
    flags->values = g_new0(GStrv, flags->key_count);

    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_set_help_enabled(context, false);
    g_option_context_set_ignore_unknown_options(context, true);
    /* As file names, values pass through without a change of encoding. */
    add_option(context, (GOptionEntry){"config", 'c', .arg = G_OPTION_ARG_FILENAME,
                                       .arg_data = &flags->file});
    for (size_t i = 0; i < flags->key_count; i++)
        add_option(context, (GOptionEntry){config_keys[i].name, .arg = G_OPTION_ARG_FILENAME_ARRAY,
                                           .arg_data = &flags->values[i]});
    for (size_t i = 0; i < G_N_ELEMENTS(actions); i++)
        add_option(context, (GOptionEntry){actions[i].name, actions[i].letter,
                                           .arg_data = &flags->wanted[i]});

    g_auto(GStrv) rest = g_strdupv((char **)argv);
    g_autoptr(GError) cause = NULL;
    if (!g_option_context_parse_strv(context, &rest, &cause)) {
        /* GLib has freed what it had stored. */
        memset(flags->values, 0, flags->key_count * sizeof(GStrv));
        return fail(error, EINVAL, "%s; profd --help says what it takes", cause->message);
    }
    if (!rest[0] || !rest[1])
        return true;
    g_autofree char *shown = g_strescape(rest[1], NULL);
    g_autofree char *names = key_names("--");
    return fail(error, EINVAL,
                "unknown %s '%.100s'; the flags are --config, --check-config, --check-host, "
                "--version, --help, %s",
                *shown == '-' ? "flag" : "argument", shown, names);
}

/* Flags replace a list from the files, as they do any other value. */
static bool flags_apply(const struct flags *flags, struct config *config, GError **error)
{
    for (size_t i = 0; i < flags->key_count; i++) {
        const struct key *key = &config_keys[i];
        if (!flags->values[i])
            continue;
        key_reset(key, config);
        for (char **value = flags->values[i]; *value; value++) {
            if (!key_set(key, config, *value, error)) {
                g_prefix_error(error, "--%s: ", key->name);
                return false;
            }
        }
    }
    return true;
}

static bool check_stack_map_fits(const struct config *config, GError **error)
{
    enum {
        BYTES_PER_ENTRY = 128
    };
    uint64_t most = config->memory_bytes / BYTES_PER_ENTRY;
    return config->stack_map_entries <= most ||
           fail(error, EINVAL,
                "stack-map-entries does not fit in memory; give at most %" PRIu64
                ", or raise memory",
                most);
}

struct config *config_load(char *const *argv, enum config_action *action, GError **error)
{
    __attribute__((cleanup(flags_clear))) struct flags flags = {0};
    if (!flags_parse(&flags, argv, error))
        return NULL;
    enum config_action wanted = CONFIG_RUN;
    for (size_t i = 0; i < G_N_ELEMENTS(actions); i++)
        if (flags.wanted[i])
            wanted = actions[i].action;

    g_autoptr(config_t) config = g_new0(struct config, 1);
    for (const struct key *key = config_keys; key->name; key++)
        key_reset(key, config);
    /* Help is most needed when the configuration is wrong. */
    if (wanted != CONFIG_HELP && wanted != CONFIG_VERSION &&
        (!config_read_files(config, flags.file ?: DEFAULT_FILE, flags.file != NULL, error) ||
         !flags_apply(&flags, config, error) || !check_stack_map_fits(config, error)))
        return NULL;
    *action = wanted;
    return g_steal_pointer(&config);
}

void config_free(struct config *config)
{
    if (!config)
        return;
    for (const struct key *key = config_keys; key->name; key++)
        key_release(key, config);
    g_free(config);
}

static void add_help(GString *text, const char *name, const char *placeholder, const char *help)
{
    g_autofree char *flag = g_strconcat("--", name, " ", placeholder, NULL);
    g_string_append_printf(text, "  %-24s %s\n", flag, help);
}

char *config_help(void)
{
    GString *text = g_string_new(
        "Usage: profd [FLAG]...\n"
        "Samples stacks and traces the scheduler, into rotated files that profctl reads.\n\n");
    add_help(text, "config", "FILE", "read this in place of " DEFAULT_FILE);
    for (size_t i = 0; i < G_N_ELEMENTS(actions); i++)
        add_help(text, actions[i].name, "", actions[i].help);
    g_string_append(text,
                    "\nSettings. Each is also a key of the configuration file; the flag wins.\n");
    for (const struct key *key = config_keys; key->name; key++) {
        g_autofree char *allowed = key_allowed(key);
        add_help(text, key->name, key_placeholder(key), key->help);
        g_string_append_printf(text, "%27s%s; default: %s\n", "", allowed,
                               *key->fallback ? key->fallback : "none");
    }
    g_string_append(text, "\nExample: profd --dir ./profiles --hz 99 --window 10s\n"
                          "See profd(8) and profctl(1).\n");
    return g_string_free(text, false);
}

char *config_describe(const struct config *config)
{
    GString *text = g_string_new(NULL);
    for (const struct key *key = config_keys; key->name; key++) {
        g_autofree char *lines = key_describe(key, config);
        g_string_append(text, lines);
    }
    return g_string_free(text, false);
}

char *config_reload(struct config *running, const struct config *fresh)
{
    GString *names = g_string_new(NULL);
    for (const struct key *key = config_keys; key->name; key++) {
        if (key->reloads)
            key_copy(key, running, fresh);
        g_autofree char *now = key_describe(key, running);
        g_autofree char *wanted = key_describe(key, fresh);
        if (strcmp(now, wanted) != 0)
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", key->name);
    }
    return g_string_free(names, names->len == 0);
}
