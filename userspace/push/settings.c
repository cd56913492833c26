#include "push/settings.h"

#include <errno.h>
#include <string.h>

#include "base/error.h"
#include "base/settings_file.h"
#include "base/units.h"
#include "profctl/command.h"

#define DEFAULT_FILE "/etc/profd/push.conf"

static const struct {
    const char *name, *placeholder, *help, *fallback;
} keys[PUSH_KEYS] = {
    [PUSH_URL] = {"url", "URL", "The Pyroscope server"},
    [PUSH_CREDENTIALS_FILE] = {"credentials-file", "FILE",
                               "Holds USER:PASSWORD, or a bearer token"},
    [PUSH_CA_FILE] = {"ca-file", "FILE", "Trust these certificates, and not the system's"},
    [PUSH_TENANT] = {"tenant", "ID", "Sent as X-Scope-OrgID"},
    [PUSH_SERVICE] = {"service", "NAME", "The label service_name (profd)", "profd"},
    [PUSH_FROM] = {"from", "DIR", "The rotated files (/var/lib/profd)", "/var/lib/profd"},
    [PUSH_STATE_DIR] = {"state-dir", "DIR", "Where to note what is sent (/var/lib/profd-push)",
                        "/var/lib/profd-push"},
    [PUSH_MAX_AGE] = {"max-age", "DURATION", "Skip older windows (1h, as Pyroscope does)", "1h"},
    [PUSH_RETRY_FOR] = {"retry-for", "DURATION", "How long to keep trying a request (45s)", "45s"},
};

void push_settings_clear(struct push_settings *settings)
{
    for (int key = 0; key < PUSH_KEYS; key++)
        g_free(settings->text[key]);
}

static bool take_setting(void *from_file, const char *name, const char *value, GError **error)
{
    g_autofree char *plain = g_strdelimit(g_ascii_strdown(name, -1), "_", '-');
    g_autoptr(GString) names = g_string_new(NULL);
    for (int key = 0; key < PUSH_KEYS; key++) {
        if (g_str_equal(plain, keys[key].name)) {
            char **text = &((struct push_settings *)from_file)->text[key];
            g_free(*text);
            *text = g_strdup(value);
            return true;
        }
        g_string_append_printf(names, "%s%s", key ? ", " : "", keys[key].name);
    }
    /* The name is not shown: a line of credentials that strayed in here reads as a key. */
    return fail(error, EINVAL, "unknown key; the keys are %s", names->str);
}

static bool parse_arguments(struct push_settings *settings, char **argv, char **file,
                            GError **error)
{
    GOptionEntry entries[PUSH_KEYS + 3] = {
        OPTION_TEXT("config", 'c', file, "Read this in place of " DEFAULT_FILE, "FILE"),
        OPTION_FLAG("json", &settings->json, "Write JSON"),
    };
    for (int key = 0; key < PUSH_KEYS; key++)
        entries[key + 2] = (GOptionEntry)OPTION_TEXT(keys[key].name, 0, &settings->text[key],
                                                     keys[key].help, keys[key].placeholder);
    g_autoptr(GOptionContext) context =
        options_new("Sends the CPU profile of each finished window to Pyroscope, once.\n"
                    "From --url on, each option is also a key of the configuration file.",
                    entries,
                    "  profctl push --url https://pyroscope.example.com --credentials-file token\n"
                    "  profctl push --config push.conf --from copied-files/ --state-dir state/\n"
                    "  systemctl enable --now profd-push.timer\n");
    g_auto(GStrv) rest = g_strdupv(argv);
    return g_option_context_parse_strv(context, &rest, error) &&
           (!rest[1] || fail(error, EINVAL, "push takes only options; give the server with --url"));
}

static bool parse_span(const struct push_settings *settings, enum push_key key, uint64_t *ns,
                       GError **error)
{
    return parse_duration(settings->text[key], ns) ||
           fail(error, EINVAL, "%s cannot be '%s'; give a duration with a unit, such as %s",
                keys[key].name, settings->text[key], keys[key].fallback);
}

static bool check_name(const struct push_settings *settings, enum push_key key, GError **error)
{
    const char *text = settings->text[key];
    return !text || !text[strspn(text, PUSH_NAME_CHARACTERS)] ||
           fail(error, EINVAL, "%s cannot be '%s'; use letters, digits, '.', '_' and '-'",
                keys[key].name, text);
}

bool push_settings_load(struct push_settings *settings, char **argv, GError **error)
{
    g_autofree char *file = NULL;
    g_auto(push_settings_t) from_file = {0};
    if (!parse_arguments(settings, argv, &file, error) ||
        !settings_file_read(file ?: DEFAULT_FILE, file, take_setting, &from_file, error))
        return false;
    for (int key = 0; key < PUSH_KEYS; key++) {
        g_autofree char *option = settings->text[key];
        const char *given = option ?: from_file.text[key];
        settings->text[key] = g_strdup(given && *given ? given : keys[key].fallback);
    }
    if (!settings->text[PUSH_URL])
        return fail(error, EINVAL, "no server is set; give --url, or set url in %s",
                    file ?: DEFAULT_FILE);
    return parse_span(settings, PUSH_MAX_AGE, &settings->max_age_ns, error) &&
           parse_span(settings, PUSH_RETRY_FOR, &settings->retry_ns, error) &&
           check_name(settings, PUSH_SERVICE, error) && check_name(settings, PUSH_TENANT, error);
}
