#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib/gstdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/fd.h"
#include "config/keys.h"
#include "push/settings.h"

#define FLAGS(...) ((const char *[]){__VA_ARGS__, NULL})
#define NO_FLAGS FLAGS(NULL)

/* Loads a file with this text, from a directory of its own. */
static struct config *try_load(const char *text, const char *const *flags, GError **error)
{
    g_autofree char *dir = g_dir_make_tmp("profd-config-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(dir, "profd.conf", NULL);
    assert_true(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
    const char *argv[16] = {"profd", "--config", path};
    for (int i = 0; flags[i]; i++)
        argv[3 + i] = flags[i];
    enum config_action action = CONFIG_HELP;
    struct config *config = config_load((char **)argv, &action, error);
    assert_int_equal(g_unlink(path) | g_rmdir(dir), 0);
    return config;
}

static struct config *load(const char *text, const char *const *flags)
{
    g_autoptr(GError) error = NULL;
    struct config *config = try_load(text, flags, &error);
    assert_string_equal(error ? error->message : "", "");
    return config;
}

static void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("'%s' lacks '%s'", text, part);
}

static void assert_refused(const char *text, const char *const *flags, const char *message)
{
    g_autoptr(GError) error = NULL;
    assert_null(try_load(text, flags, &error));
    assert_contains(error->message, message);
    assert_null(strchr(error->message, '\n'));
}

static void assert_same(const char *text, const char *other_text)
{
    g_autoptr(config_t) config = load(text, NO_FLAGS);
    g_autoptr(config_t) other = load(other_text, NO_FLAGS);
    g_autofree char *described = config_describe(config);
    g_autofree char *other_described = config_describe(other);
    assert_string_equal(described, other_described);
}

static void defaults_are_the_documented_ones(void **state G_GNUC_UNUSED)
{
    g_autoptr(config_t) config = load("", NO_FLAGS);
    assert_string_equal(config->dir, "/var/lib/profd");
    assert_string_equal(config->socket, "/run/profd/profd.sock");
    assert_int_equal(config->hz, 49);
    assert_int_equal(config->window_ns, 60 * NS_PER_S);
    assert_int_equal(config->retain_bytes, 0);
    assert_int_equal(config->retain_ns, NS_PER_S * 7 * 86400);
    assert_true(config->memory_bytes >= 64 << 20);
    assert_int_equal(config->stack_map_entries, 1024);
    assert_int_equal(config->include_cgroups->len + config->exclude_cgroups->len, 0);
    assert_true(config->compress && config->sched);
}

static void every_key_is_in_the_shipped_file_the_manual_and_the_help(void **state G_GNUC_UNUSED)
{
    g_autofree char *shipped = NULL;
    g_autofree char *manual = NULL;
    g_autofree char *help = config_help();
    assert_true(g_file_get_contents("systemd/profd.conf", &shipped, NULL, NULL));
    assert_true(g_file_get_contents("docs/profd.8", &manual, NULL, NULL));
    assert_same(shipped, "");
    for (const struct key *key = config_keys; key->name; key++) {
        g_autofree char *line = g_strchomp(g_strdup_printf("\n#%s = %s", key->name, key->fallback));
        g_autofree char *item = g_strdup_printf("\n.It Cm %s ", key->name);
        assert_contains(shipped, line);
        assert_contains(manual, item);
        assert_contains(help, key->name);
    }
}

static void flags_win(void **state G_GNUC_UNUSED)
{
    g_autoptr(config_t) config = load(
        "hz = 10\nwindow = 5s\ninclude-cgroup = /a\nexclude-cgroup = /b\nexclude-cgroup = /c\n",
        FLAGS("--hz=9999", "--include-cgroup", "x", "--include-cgroup", "y"));
    assert_int_equal(config->hz, 9999);
    assert_int_equal(config->window_ns, 5 * NS_PER_S);
    assert_int_equal(config->include_cgroups->len, 2);
    assert_string_equal(config->include_cgroups->pdata[0], "/x");
    assert_int_equal(config->exclude_cgroups->len, 2);
}

static void files_read_the_same_however_they_were_saved(void **state G_GNUC_UNUSED)
{
    static const char *const variants[] = {
        "hz = 99\r\nmemory = 1G\r\nsched = off\r\n",
        "hz = 99\rmemory = 1G\rsched = off",
        "\xef\xbb\xbf  hz = 99\n\tmemory = 1G\n    sched = off  \n",
        "[Profd]\nHZ=99\nMemory: 1g\nSCHED = No\n",
        "# caf\xe9\nhz = 99 # fast\nmemory = 1 GiB ; plenty\n\n; quiet\nsched = false\n",
        "hz = \"99\"\nmemory = '1024 MB'  # plenty\nsched = 0\nstack_map_entries = 1024\n",
        "\u00a0# pasted\nhz\u00a0=\u00a099\u200b\n\ufeffmemory = 1G\nsched = off",
        "hz = 99\nmemory = 1\u202fGiB\u00a0# plenty\nsched = 'off'\u3000",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(variants); i++) {
        g_autoptr(config_t) config = load(variants[i], NO_FLAGS);
        assert_int_equal(config->hz, 99);
        assert_int_equal(config->memory_bytes, 1 << 30);
        assert_false(config->sched);
        assert_same(variants[i], "hz = 99\nmemory = 1G\nsched = off\n");
    }
}

static void paths_are_what_they_look_like(void **state G_GNUC_UNUSED)
{
    g_autoptr(config_t) config =
        load("dir =\u00a0/srv/Bob\u2019s caf\u00e9\u200e\u00a0\r\nsocket = \"~/a\u00a0\u200db\"\n"
             "exclude-cgroup = 0::/user.slice\nexclude-cgroup = /a b,c\nmetrics-file = No\n",
             NO_FLAGS);
    assert_string_equal(config->dir, "/srv/Bob\u2019s caf\u00e9");
    assert_string_equal(config->socket, "~/a\u00a0\u200db");
    assert_string_equal(config->exclude_cgroups->pdata[0], "/user.slice");
    assert_string_equal(config->exclude_cgroups->pdata[1], "/a b,c");
    assert_string_equal(config->metrics_file, "off");
}

static void push_reads_its_file_in_the_same_way(void **state G_GNUC_UNUSED)
{
    static const char text[] =
        "\ufeffURL =\u00a0https://example.com/#a ; ours\r\n Max_Age: 1.5 H\r\n";
    auto_fd int fd = memfd_create("push.conf", MFD_CLOEXEC);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    g_auto(push_settings_t) settings = {0};
    assert_true(push_settings_load(&settings, (char **)FLAGS("push", "--config", path), NULL));
    assert_string_equal(settings.text[PUSH_URL], "https://example.com/#a");
    assert_int_equal(settings.max_age_ns, 5400 * NS_PER_S);
}

static void paths_are_kept_whole(void **state G_GNUC_UNUSED)
{
    g_autofree char *name = g_strnfill(1000, 'x');
    g_autofree char *comment = g_strnfill(100000, '#');
    g_autofree char *text = g_strdup_printf(
        "%s\ndir = %s\nsocket = \"/a #b\"\ninclude-cgroup = /sys/fs/cgroup/a\\x2db#1.slice//\n"
        "include-cgroup = /sys/fs/cgroup\n",
        comment, name);
    g_autoptr(config_t) config = load(text, NO_FLAGS);
    assert_string_equal(config->dir, name);
    assert_string_equal(config->socket, "/a #b");
    assert_string_equal(config->include_cgroups->pdata[0], "/a\\x2db#1.slice");
    assert_string_equal(config->include_cgroups->pdata[1], "/");
    g_autofree char *described = config_describe(config);
    assert_same(text, described);
}

static void mistakes_name_their_place_and_what_is_allowed(void **state G_GNUC_UNUSED)
{
    static const char *const mistakes[][2] = {
        {"\r\n# a\r\nhz = 0\r\n",
         "conf:3: hz: '0' is not allowed; give a whole number from 1 to 9999"},
        {"window = 60", "conf:1: window: '60' is not allowed; give a duration from 1s to 1h"},
        {"window = 61m", "'61m'"},
        {"memory = 31M", "from 32M"},
        {"stack-map-entries = 15", "from 16"},
        {"retain-size = 0", "or auto"},
        {"sched = maybe\nhz = 0", "conf:1: sched: 'maybe' is not allowed; give on or off"},
        {"dir =", "dir: '' is not allowed"},
        {"dir = \"/a", "conf:1: dir: the quotes"},
        {"dir = \u201c/a\u201d", "conf:1: dir: the value has typographic quotes"},
        {"dir = /caf\xe9", "conf:1: dir: the value is in another encoding; save the file as UTF-8"},
        {"dir = ~/profiles", "conf:1: dir: ~ is not expanded"},
        {"dir = $HOME", "$ is not expanded"},
        {"dir := /a", "conf:1: dir: put a single ="},
        {"exclude-cgroup = /a, /b", "'/a, /b' is not allowed; give one cgroup's path"},
        {"exclude-cgroup = /a /b", "one cgroup's path"},
        {"exclude-cgroup = /a;", "one cgroup's path"},
        {"exclude-cgroup = a.slice b.slice", "one cgroup's path"},
        {"memory = 1,5G", "'1,5G' is not allowed"},
        {"hz = 1\nhertz = 1", "conf:2: unknown key 'hertz'; the keys are dir, socket, hz"},
        {"hz 99\nhz = 0", "conf:1: expected 'key = value'"},
        {"[Service]\nhz = 1", "unknown section [Service]"},
        {"hz = \033[2J", "'\\033[2J'"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(mistakes); i++)
        assert_refused(mistakes[i][0], NO_FLAGS, mistakes[i][1]);
    assert_refused("", FLAGS("--hz", "10000"), "--hz: '10000' is not allowed; give a whole");
    assert_refused("", FLAGS("--hz", "-1"), "--hz: '-1'");
    assert_refused("", FLAGS("--sched=on", "--hz"), "--hz");
    assert_refused("", FLAGS("--hertz", "1"), "unknown flag '--hertz'; the flags are");
    assert_refused("", FLAGS("start"), "unknown argument 'start'");
    assert_refused("", FLAGS("--config", "/nonexistent"), "/nonexistent: No such file");
    assert_refused("", FLAGS("--config", "/"), "Is a directory");
}

static void limits_are_enforced(void **state G_GNUC_UNUSED)
{
    g_autofree char *name = g_strnfill(CONFIG_CGROUP_PATH_MAX, 'x');
    g_autofree char *line = g_strnfill(10000, 'x');
    g_autoptr(GString) many = g_string_new(NULL);
    for (int i = 0; i <= CONFIG_CGROUPS_MAX; i++)
        g_string_append_printf(many, "exclude-cgroup = /%d\n", i);
    assert_refused(many->str, NO_FLAGS, "conf:257: exclude-cgroup: ");
    assert_refused("", FLAGS("--include-cgroup", name), "at most 254 bytes");
    assert_refused("", FLAGS("--socket", name), "1 to 107 bytes");
    assert_refused(line, NO_FLAGS, "conf:1: the line is longer than");
    assert_refused("", FLAGS("--config", "/dev/zero"), "at most 1 MiB");
    assert_refused("", FLAGS("--config", "/proc/self/cmdline"), "save it as UTF-8");
}

static void drop_ins_follow_in_order(void **state G_GNUC_UNUSED)
{
    const char *const *argv =
        FLAGS("profd", "--check-config", "--config=tests/unit/config/profd.conf");
    enum config_action action = CONFIG_RUN;
    g_autoptr(config_t) config = config_load((char **)argv, &action, NULL);
    assert_int_equal(action, CONFIG_CHECK_CONFIG);
    assert_int_equal(config->hz, 20);
    assert_int_equal(config->window_ns, 10 * NS_PER_S);
    assert_int_equal(config->include_cgroups->len, 1);
    assert_string_equal(config->include_cgroups->pdata[0], "/new");
}

static void help_works_with_a_wrong_file(void **state G_GNUC_UNUSED)
{
    g_autoptr(config_t) config = load("hz = 0", FLAGS("--help"));
    assert_non_null(config);
}

static void reload_takes_what_it_can_and_names_the_rest(void **state G_GNUC_UNUSED)
{
    g_autoptr(config_t) running = load("", NO_FLAGS);
    g_autoptr(config_t) fresh = load("hz = 5\ncompress = off\nsched = off\ndir = /x", NO_FLAGS);
    assert_null(config_reload(fresh, fresh));
    g_autofree char *names = config_reload(running, fresh);
    assert_string_equal(names, "dir, sched");
    assert_int_equal(running->hz, 5);
    assert_true(!running->compress && running->sched);
}

static void any_text_loads_or_gets_one_line(void **state G_GNUC_UNUSED)
{
    static const char *const pieces[] = {"\nhz=",     "\ndir=", "\ninclude-cgroup=",
                                         "\nmemory=", "1",      "G",
                                         " ",         "\"",     "'",
                                         "#",         ";",      "[",
                                         "]",         "\r",     "/",
                                         "..",        "\xff"};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 500; round++) {
        g_autoptr(GString) text = g_string_new(pieces[round % 4]);
        for (int i = 0; i < round % 7; i++)
            g_string_append(text, pieces[g_rand_int_range(random, 0, G_N_ELEMENTS(pieces))]);
        g_autoptr(GError) error = NULL;
        g_autoptr(config_t) config = try_load(text->str, NO_FLAGS, &error);
        assert_true(config ? !error
                           : g_regex_match_simple("conf:\\d+: [ -~]+$", error->message, 0, 0));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_the_documented_ones),
        cmocka_unit_test(every_key_is_in_the_shipped_file_the_manual_and_the_help),
        cmocka_unit_test(flags_win),
        cmocka_unit_test(files_read_the_same_however_they_were_saved),
        cmocka_unit_test(paths_are_what_they_look_like),
        cmocka_unit_test(push_reads_its_file_in_the_same_way),
        cmocka_unit_test(paths_are_kept_whole),
        cmocka_unit_test(mistakes_name_their_place_and_what_is_allowed),
        cmocka_unit_test(limits_are_enforced),
        cmocka_unit_test(drop_ins_follow_in_order),
        cmocka_unit_test(help_works_with_a_wrong_file),
        cmocka_unit_test(reload_takes_what_it_can_and_names_the_rest),
        cmocka_unit_test(any_text_loads_or_gets_one_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
