#include "scene.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int scene_enter_directory(void **state)
{
    *state = g_dir_make_tmp("profd-scene-XXXXXX", NULL);
    return *state ? chdir(*state) : -1;
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED,
                        int type G_GNUC_UNUSED, struct FTW *place G_GNUC_UNUSED)
{
    return remove(path);
}

int scene_leave_directory(void **state)
{
    g_autofree char *directory = *state;
    return chdir("/") || nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

struct scene scene_begin(const char *path, double start_s, uint32_t hz)
{
    const struct rec_header header = {
        .host = "web1",
        .boot_id = "boot",
        .start_ns = SECONDS(start_s),
        .realtime_offset_ns = SCENE_EPOCH_S * NS_PER_S,
        .hz = hz,
        .sched = true,
        .offcpu = true,
    };
    int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_true(fd >= 0);
    return (struct scene){.writer = rec_writer_new(fd, &header), .fd = fd, .hz = hz};
}

void scene_end(struct scene *scene, double end_s)
{
    assert_true(rec_writer_flush(scene->writer, SECONDS(end_s), &scene->health, NULL));
    rec_writer_free(scene->writer);
    close(scene->fd);
}

uint32_t scene_process(struct scene *scene, uint32_t pid, const char *name,
                       const struct rec_cgroup *cgroup)
{
    const struct rec_thread thread = {
        .pid = pid,
        .tid = pid,
        .cgroup = cgroup ? rec_writer_cgroup(scene->writer, cgroup) : 0,
        .process_name = name,
        .name = name,
    };
    return rec_writer_thread(scene->writer, &thread);
}

static uint32_t scene_frame(struct scene *scene, uint32_t caller, const struct rec_module *module,
                            const char *name)
{
    const struct rec_location location = {
        .module = rec_writer_module(scene->writer, module),
        .frames = &(struct source_frame){.function = name},
        .frame_count = 1,
    };
    return rec_writer_stack(scene->writer, caller, rec_writer_location(scene->writer, &location));
}

uint32_t scene_function(struct scene *scene, uint32_t caller, const char *name)
{
    return scene_frame(scene, caller, &(struct rec_module){.path = "/bin/app"}, name);
}

uint32_t scene_stack(struct scene *scene, const char *frames)
{
    g_auto(GStrv) names = g_strsplit(frames, ";", -1);
    uint32_t stack = 0;
    for (char **name = names; *name; name++)
        stack = g_str_has_prefix(*name, "k:")
                    ? scene_frame(scene, stack, &(struct rec_module){.code = REC_KERNEL}, *name + 2)
                    : scene_function(scene, stack, *name);
    return stack;
}

void scene_samples(struct scene *scene, double time_s, uint32_t thread, uint32_t stack,
                   unsigned count)
{
    const struct rec_sample sample = {.time_ns = SECONDS(time_s),
                                      .weight_ns = NS_PER_S / scene->hz,
                                      .thread = thread,
                                      .stack = stack};
    while (count--)
        rec_writer_sample(scene->writer, &sample);
}

char *scene_hostile_name(GRand *random)
{
    static const char *const pieces[] = {
        ";",  "\n",       "\r",   "\t",       " ",      " 7",     "3.5",       "#",
        "\"", "\\",       "%s",   "a",        "_[k]",   "\x7f",   "</script>", "\033[2J",
        "é",  "\xe2\x82", "\xff", "\xc2\x9b", "\u00a0", "\u2028", "\uffff",    "\u0667",
    };
    GString *name = g_string_new(NULL);
    for (int left = g_rand_int_range(random, 0, 5); left--;)
        g_string_append(name, pieces[g_rand_int_range(random, 0, G_N_ELEMENTS(pieces))]);
    return g_string_free(name, false);
}

void assert_printable(const char *text)
{
    assert_true(g_utf8_validate(text, -1, NULL));
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        assert_true(character == '\n' || !g_unichar_iscntrl(character));
        assert_true(character != 0x2028 && character != 0xffff);
    }
}

void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("'%s' is not in:\n%s", part, text);
}

void outcome_clear(struct outcome *outcome)
{
    g_free(outcome->out);
    g_free(outcome->err);
}

struct outcome scene_run(const char *command)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *directory = g_path_get_dirname(self);
    g_autofree char *path = g_strconcat(directory, "/../..:", g_getenv("PATH"), NULL);
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "PATH", path, true);
    environment = g_environ_setenv(environment, "TZ", "UTC", true);
    environment = g_environ_setenv(environment, "PROFD_SOCKET", "profd.sock", true);

    struct outcome outcome = {0};
    int status = 0;
    char *argv[] = {"/bin/sh", "-c", (char *)command, NULL};
    assert_true(g_spawn_sync(NULL, argv, environment, 0, NULL, NULL, &outcome.out, &outcome.err,
                             &status, NULL));
    outcome.code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    return outcome;
}

static struct outcome run_expecting(const char *command, int code)
{
    struct outcome outcome = scene_run(command);
    if (outcome.code != code)
        fail_msg("'%s' exited with %d: %s", command, outcome.code, outcome.err);
    return outcome;
}

void assert_prints(const char *command, const char *out, const char *remark)
{
    g_auto(outcome_t) outcome = run_expecting(command, 0);
    assert_string_equal(outcome.out, out);
    assert_contains(outcome.err, remark ?: "");
}

void assert_refused(const char *command, int code, const char *part_of_line)
{
    g_auto(outcome_t) outcome = run_expecting(command, code);
    assert_string_equal(outcome.out, "");
    assert_contains(outcome.err, part_of_line);
    assert_string_equal(strchrnul(outcome.err, '\n'), "\n");
}

json_object *scene_run_json(const char *command)
{
    g_auto(outcome_t) outcome = run_expecting(command, 0);
    assert_printable(outcome.out);
    json_tokener *tokener = json_tokener_new();
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    json_object *root = json_tokener_parse_ex(tokener, outcome.out, -1);
    json_tokener_free(tokener);
    assert_non_null(root);
    return root;
}

json_object *json_at(json_object *root, const char *pointer)
{
    json_object *value = NULL;
    if (json_pointer_get(root, pointer, &value) != 0)
        fail_msg("no %s in %s", pointer, json_line(root));
    return value;
}
