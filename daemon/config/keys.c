#include "config/keys.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define TIB (MIB * MIB)
#define NS_PER_HOUR (3600 * NS_PER_S)
#define NS_PER_DAY (24 * NS_PER_HOUR)

struct key_type {
    const char *placeholder;
    const char *allowed; /* MIN and MAX stand for the key's limits */
    size_t size;
    bool (*set)(const struct key *key, void *field, const char *text);
    char *(*describe)(const struct key *key, const void *field);
    void (*release)(void *field);
    /* How a quantity, or a limit, is read and written. */
    bool (*parse)(const char *text, uint64_t *value);
    char *(*format)(uint64_t value);
};

static char *line_for(const struct key *key, const char *value)
{
    const char *quote = strpbrk(value, " \t") ? "\"" : "";
    return g_strconcat(key->name, " = ", quote, value, quote, "\n", NULL);
}

static bool parse_count(const char *text, uint64_t *value)
{
    return g_ascii_string_to_unsigned(text, 10, 0, UINT64_MAX, value, NULL);
}

static char *format_count(uint64_t value)
{
    return g_strdup_printf("%" PRIu64, value);
}

static bool parse_percent(const char *text, uint64_t *value)
{
    g_autofree char *number = g_strndup(text, strlen(text) - g_str_has_suffix(text, "%"));
    return parse_count(g_strchomp(number), value);
}

static char *format_percent(uint64_t value)
{
    return g_strdup_printf("%" PRIu64 "%%", value);
}

static bool set_quantity(const struct key *key, void *field, const char *text)
{
    uint64_t value = 0;
    if (key->automatic && !g_ascii_strcasecmp(text, "auto"))
        value = key->automatic();
    else if (!key->type->parse(text, &value) || value < key->min || value > key->max)
        return false;
    *(uint64_t *)field = value;
    return true;
}

static char *describe_quantity(const struct key *key, const void *field)
{
    uint64_t value = *(const uint64_t *)field;
    g_autofree char *text = key->type->format(value);
    return line_for(key, key->automatic && !value ? "auto" : text);
}

static bool set_threshold(const struct key *key, void *field, const char *text)
{
    uint64_t ns = 0;
    if (g_ascii_strcasecmp(text, "off") && (!parse_duration(text, &ns) || ns))
        return set_quantity(key, field, text);
    *(uint64_t *)field = 0;
    return true;
}

static char *describe_threshold(const struct key *key, const void *field)
{
    return *(const uint64_t *)field ? describe_quantity(key, field) : line_for(key, "off");
}

static bool set_switch(const struct key *key G_GNUC_UNUSED, void *field, const char *text)
{
    static const char *const words[] = {"off", "on", "no", "yes", "false", "true", "0", "1"};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
        if (!g_ascii_strcasecmp(text, words[i])) {
            *(bool *)field = i % 2;
            return true;
        }
    }
    return false;
}

static char *describe_switch(const struct key *key, const void *field)
{
    return line_for(key, *(const bool *)field ? "on" : "off");
}

static bool set_path(const struct key *key, void *field, const char *text)
{
    if (!*text || strlen(text) > key->max)
        return false;
    g_free(*(char **)field);
    *(char **)field = g_strdup(text);
    return true;
}

/* So that "no" is not a file's name. */
static bool set_optional_path(const struct key *key, void *field, const char *text)
{
    bool wanted;
    if (set_switch(key, &wanted, text))
        text = wanted ? "auto" : "off";
    return set_path(key, field, text);
}

static char *describe_path(const struct key *key, const void *field)
{
    return line_for(key, *(char *const *)field);
}

static void release_path(void *field)
{
    g_clear_pointer((char **)field, g_free);
}

/* People copy a cgroup from /proc/PID/cgroup, from systemctl, or from under its mount point. */
static char *cgroup_from_root(const char *text)
{
    static const char mount_point[] = "/sys/fs/cgroup";
    text += g_str_has_prefix(text, "0::/") ? strlen("0::") : 0;
    g_autofree char *path = g_canonicalize_filename(text + strspn(text, "/"), "/");
    if (!g_str_has_prefix(path, mount_point))
        return g_steal_pointer(&path);
    const char *below = path + strlen(mount_point);
    if (!*below)
        return g_strdup("/");
    return g_strdup(*below == '/' ? below : path);
}

/* Taken as one path, "/a, /b" would match nothing, and so exclude nothing. */
static bool looks_like_list(const char *text)
{
    return g_regex_match_simple("[,;\\s]/|[,;](\\s|$)|\\.(slice|service|scope)[,;\\s]", text,
                                G_REGEX_RAW, 0);
}

/* An empty value empties the list, so that a later file can start afresh. */
static bool set_cgroups(const struct key *key, void *field, const char *text)
{
    GPtrArray **list = field;
    if (!*list)
        *list = g_ptr_array_new_with_free_func(g_free);
    if (!*text) {
        g_ptr_array_set_size(*list, 0);
        return true;
    }
    g_autofree char *path = cgroup_from_root(text);
    if (looks_like_list(text) || strlen(path) > key->max || (*list)->len == CONFIG_CGROUPS_MAX)
        return false;
    g_ptr_array_add(*list, g_steal_pointer(&path));
    return true;
}

static char *describe_cgroups(const struct key *key, const void *field)
{
    const GPtrArray *list = *(GPtrArray *const *)field;
    if (!list->len)
        return g_strconcat(key->name, " =\n", NULL);
    GString *lines = g_string_new(NULL);
    for (guint i = 0; i < list->len; i++) {
        g_autofree char *line = line_for(key, list->pdata[i]);
        g_string_append(lines, line);
    }
    return g_string_free(lines, false);
}

static void release_cgroups(void *field)
{
    g_clear_pointer((GPtrArray **)field, g_ptr_array_unref);
}

#define QUANTITY .size = sizeof(uint64_t), .set = set_quantity, .describe = describe_quantity

static const struct key_type count_type = {"N", "a whole number from MIN to MAX", QUANTITY,
                                           .parse = parse_count, .format = format_count};
static const struct key_type percent_type = {"PERCENT", "a whole percentage from MIN to MAX",
                                             QUANTITY, .parse = parse_percent,
                                             .format = format_percent};
static const struct key_type duration_type = {
    "DURATION", "a duration from MIN to MAX, with a unit (ms, s, m, h, d)", QUANTITY,
    .parse = parse_duration, .format = format_duration_exact};
static const struct key_type threshold_type = {
    "DURATION|off",
    "a duration from MIN to MAX, with a unit (ms, s, m, h), or off",
    .size = sizeof(uint64_t),
    .set = set_threshold,
    .describe = describe_threshold,
    .parse = parse_duration,
    .format = format_duration_exact};
static const struct key_type size_type = {"SIZE", "a size from MIN to MAX, with a unit (K, M, G)",
                                          QUANTITY, .parse = parse_size,
                                          .format = format_size_exact};
static const struct key_type switch_type = {"on|off",
                                            "on or off",
                                            .size = sizeof(bool),
                                            .set = set_switch,
                                            .describe = describe_switch,
                                            .format = format_count};
static const struct key_type path_type = {"PATH",
                                          "a path of 1 to MAX bytes",
                                          .set = set_path,
                                          .describe = describe_path,
                                          .release = release_path,
                                          .format = format_count};
static const struct key_type optional_path_type = {"PATH|off",
                                                   "a path of 1 to MAX bytes, auto or off",
                                                   .set = set_optional_path,
                                                   .describe = describe_path,
                                                   .release = release_path,
                                                   .format = format_count};
static const struct key_type cgroups_type = {
    "CGROUP",
    "one cgroup's path of at most MAX bytes, with the key repeated up to 256 times",
    .set = set_cgroups,
    .describe = describe_cgroups,
    .release = release_cgroups,
    .format = format_count};
_Static_assert(CONFIG_CGROUPS_MAX == 256, "the text above states the limit");

static uint64_t by_filesystem_size(void)
{
    return 0;
}

static uint64_t cpus_above_eight(void)
{
    int cpus = get_nprocs_conf();
    return MAX(cpus - 8, 0);
}

static uint64_t memory_by_cpu_count(void)
{
    return 64 * MIB + 2 * MIB * cpus_above_eight();
}

static uint64_t percent_by_cpu_count(void)
{
    return 25 + cpus_above_eight();
}

#define FIELD(name) offsetof(struct config, name)

const struct key config_keys[] = {
    {"dir", &path_type, FIELD(dir), "/var/lib/profd", .max = PATH_MAX - NAME_MAX - 2,
     .help = "where the rotated files go"},
    {"socket", &path_type, FIELD(socket), "/run/profd/profd.sock",
     .max = sizeof(((struct sockaddr_un *)NULL)->sun_path) - 1, .help = "where profctl connects"},
    {"hz", &count_type, FIELD(hz), "49", 1, 9999, .reloads = true,
     .help = "samples per second per CPU"},
    {"window", &duration_type, FIELD(window_ns), "60s", NS_PER_S, NS_PER_HOUR, .reloads = true,
     .help = "how often the files rotate"},
    {"retain-size", &size_type, FIELD(retain_bytes), "auto", KIB, 1024 * TIB, by_filesystem_size,
     .reloads = true, .help = "disk for rotated files; auto is 5% of it, at most 10G"},
    {"retain-age", &duration_type, FIELD(retain_ns), "7d", NS_PER_S, 3650 * NS_PER_DAY,
     .reloads = true, .help = "how long rotated files are kept"},
    {"compress", &switch_type, FIELD(compress), "on", .reloads = true,
     .help = "gzip the rotated text files"},
    {"jvm-attach", &switch_type, FIELD(jvm_attach), "off", .reloads = true,
     .help = "ask sampled JVMs for the names of their methods"},
    {"memory", &size_type, FIELD(memory_bytes), "auto", 32 * MIB, TIB, memory_by_cpu_count,
     .help = "all that profd holds; auto is 64M, plus 2M a CPU above 8"},
    {"cpu", &percent_type, FIELD(cpu_percent), "auto", 1, 10000, percent_by_cpu_count,
     .reloads = true, .help = "of one CPU, on average; auto is 25%, plus 1% a CPU above 8"},
    {"descriptors", &count_type, FIELD(descriptors), "16384", 512, 1 << 20,
     .help = "the most files that profd has open"},
    {"stack-map-entries", &count_type, FIELD(stack_map_entries), "1024", 16, 1 << 20,
     .reloads = true, .help = "the stack map's starting and smallest size"},
    {"trigger-wait", &threshold_type, FIELD(trigger_wait_ns), "100ms", NS_PER_MS, NS_PER_HOUR,
     .reloads = true, .help = "a run-queue wait this long saves an incident"},
    {"include-cgroup", &cgroups_type, FIELD(include_cgroups), "", .max = CONFIG_CGROUP_PATH_MAX,
     .help = "profile only this subtree; repeatable"},
    {"exclude-cgroup", &cgroups_type, FIELD(exclude_cgroups), "", .max = CONFIG_CGROUP_PATH_MAX,
     .help = "leave this subtree out; repeatable"},
    {"sched", &switch_type, FIELD(sched), "on", .help = "trace the scheduler"},
    {"offcpu", &switch_type, FIELD(offcpu), "on",
     .help = "take the stacks of blocked threads and their wakers; needs sched"},
    {"metrics-file", &optional_path_type, FIELD(metrics_file), "auto",
     .max = PATH_MAX - sizeof(".tmp"),
     .help = "Prometheus metrics, or off; auto is profd.prom beside the socket"},
    {"probes", &switch_type, FIELD(probes), "off",
     .help = "serve profctl count, which sets this on a profd of its own; needs sched off"},
    {0},
};

const struct key *key_find(const char *name)
{
    g_autofree char *plain = g_strdelimit(g_ascii_strdown(name, -1), "_", '-');
    for (const struct key *key = config_keys; key->name; key++)
        if (!strcmp(key->name, plain))
            return key;
    return NULL;
}

char *key_names(const char *prefix)
{
    GString *names = g_string_new(NULL);
    for (const struct key *key = config_keys; key->name; key++)
        g_string_append_printf(names, "%s%s%s", names->len ? ", " : "", prefix, key->name);
    return g_string_free(names, false);
}

bool key_set(const struct key *key, struct config *config, const char *text, GError **error)
{
    if (key->type->set(key, (char *)config + key->offset, text))
        return true;
    g_autofree char *shown = g_strescape(text, NULL);
    g_autofree char *allowed = key_allowed(key);
    return fail(error, EINVAL, "'%.300s' is not allowed; give %s", shown, allowed);
}

void key_reset(const struct key *key, struct config *config)
{
    key_set(key, config, key->fallback, NULL);
}

void key_release(const struct key *key, struct config *config)
{
    if (key->type->release)
        key->type->release((char *)config + key->offset);
}

char *key_describe(const struct key *key, const struct config *config)
{
    return key->type->describe(key, (const char *)config + key->offset);
}

void key_copy(const struct key *key, struct config *to, const struct config *from)
{
    memcpy((char *)to + key->offset, (const char *)from + key->offset, key->type->size);
}

const char *key_placeholder(const struct key *key)
{
    return key->type->placeholder;
}

char *key_allowed(const struct key *key)
{
    g_autofree char *min = key->type->format(key->min);
    g_autofree char *max = key->type->format(key->max);
    GString *text = g_string_new(key->type->allowed);
    g_string_replace(text, "MIN", min, 1);
    g_string_replace(text, "MAX", max, 1);
    if (key->automatic)
        g_string_append(text, ", or auto");
    return g_string_free(text, false);
}
