/* Who and when a report is about, where it is read from, and wrong usage. */
#include "scene.h"

#define SNAPSHOT "profctl snapshot --from . "

static void sample_process(struct scene *scene, double time_s, uint32_t pid, uint32_t parent,
                           double start_s, const char *name)
{
    const struct rec_thread thread = {.pid = pid,
                                      .tid = pid,
                                      .parent_pid = parent,
                                      .process_start_ns = SECONDS(start_s),
                                      .start_ns = SECONDS(start_s),
                                      .process_name = name};
    scene_samples(scene, time_s, rec_writer_thread(scene->writer, &thread), scene_stack(scene, "f"),
                  1);
}

static void names_select(void **state G_GNUC_UNUSED)
{
    const struct rec_cgroup cgroups[] = {
        {.path = "/system.slice/api.service", .unit = "api.service"},
        {.path = "/system.slice/api.service2", .unit = "api.scope", .container_id = "db0123"},
        {.path = "/pods/p",
         .container_id = "db9876",
         .container_name = "db",
         .pod_uid = "u-1",
         .pod_name = "pg-0",
         .pod_namespace = "prod"},
    };
    struct scene scene = scene_begin("a.rec", 0, 49);
    uint32_t stack = scene_stack(&scene, "f");
    scene_samples(&scene, 1, scene_process(&scene, 1, "a", &cgroups[0]), stack, 1);
    scene_samples(&scene, 1, scene_process(&scene, 2, "b", &cgroups[1]), stack, 1);
    scene_samples(&scene, 1, scene_process(&scene, 3, "c", &cgroups[2]), stack, 1);
    const struct rec_thread thread = {
        .pid = 4, .tid = 5, .process_name = "d", .name = "a-name-that-is-"};
    scene_samples(&scene, 1, rec_writer_thread(scene.writer, &thread), stack, 1);
    scene_end(&scene, 60);

    static const char *const cases[][2] = {
        {"--pid 1 --pid 3", "ac"},
        {"--pid 2,4", "bd"},
        {"--tid 5", "d"},
        {"--comm d", "d"},
        {"--comm a-name-that-is-long", "d"},
        {"--comm a --comm b --pid 2,3", "b"},
        {"--cgroup /system.slice/api.service", "a"},
        {"--cgroup system.slice/", "ab"},
        {"--cgroup /sys/fs/cgroup/pods", "c"},
        {"--cgroup /", "abc"},
        {"--unit api", "a"},
        {"--unit api.scope", "b"},
        {"--container db", "c"},
        {"--container pg-0/db", "c"},
        {"--container db0", "b"},
        {"--pod pg-0", "c"},
        {"--pod prod/pg-0", "c"},
        {"--pod u-1", "c"},
        {"--pod test/pg-0", ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *command = g_strconcat(SNAPSHOT, cases[i][0], "| tr -cd a-d", NULL);
        assert_prints(command, cases[i][1], *cases[i][1] ? "covered" : "no samples");
    }
    assert_refused(SNAPSHOT "--container d", 1, "several containers");
    assert_refused(SNAPSHOT "--pid 5", 1, "no such pid 5");
    assert_refused(SNAPSHOT "--tid 4", 1, "no such tid 4");
}

static void record_family(void)
{
    struct scene scene = scene_begin("1.rec", 0, 49);
    sample_process(&scene, 4, 12, 11, 3, "grandchild");
    sample_process(&scene, 4, 11, 10, 2, "child");
    sample_process(&scene, 4, 10, 1, 1, "root");
    scene_end(&scene, 60);
    scene = scene_begin("2.rec", 60, 49);
    sample_process(&scene, 62, 13, 12, 61, "late");
    sample_process(&scene, 62, 12, 1, 3, "grandchild");
    sample_process(&scene, 71, 11, 1, 70, "stranger");
    sample_process(&scene, 73, 14, 11, 72, "strangers-child");
    scene_end(&scene, 120);
}

static void children_are_followed_across_windows(void **state G_GNUC_UNUSED)
{
    record_family();
    assert_prints(SNAPSHOT "--pid 10 --children", "child;f 1\ngrandchild;f 2\nlate;f 1\nroot;f 1\n",
                  NULL);
}

static void a_reused_pid_is_two_processes(void **state G_GNUC_UNUSED)
{
    record_family();
    assert_prints(SNAPSHOT "--pid 11", "stranger;f 1\n", "--until '2027-01-02 03:01:10.000'");
    assert_prints(SNAPSHOT "--pid 11 --until '2027-01-02 03:01:10.000'", "child;f 1\n", NULL);
    assert_prints(SNAPSHOT "--pid 11 --children", "stranger;f 1\nstrangers-child;f 1\n", NULL);
    assert_prints(SNAPSHOT "--by pid | grep -F -e -11", "pid-11;child;f 1\npid-11#2;stranger;f 1\n",
                  NULL);
}

static void times_select(void **state G_GNUC_UNUSED)
{
    record_family();
    assert_prints(SNAPSHOT "--since @1798858862 --until @1798858871", "grandchild;f 1\nlate;f 1\n",
                  "covered 2027-01-02 03:01:02.000 to 2027-01-02 03:01:11.000 (9 s)");
    assert_prints(SNAPSHOT "--since 2027-01-02T04:01:10+01:00 --until 03:01:12", "stranger;f 1\n",
                  NULL);
    assert_prints(SNAPSHOT "--at '2027-01-02 03:01:42'", "strangers-child;f 1\n", "(48 s)");
    assert_prints(SNAPSHOT "--at 2020-01-01", "", "the files reach from 2027-01-02 03:00:00.000");
    assert_prints(SNAPSHOT "--pid 12 --since @1798858870", "", "pid 12 has no samples");
}

static void what_is_missing_is_said(void **state G_GNUC_UNUSED)
{
    for (int window = 0; window < 2; window++) {
        struct scene scene = scene_begin(window ? "2.rec" : "1.rec", 90 * window, 49);
        uint32_t node = scene_process(&scene, 1, "node", NULL);
        uint32_t java = scene_process(&scene, 2, "java", NULL);
        rec_writer_remark(scene.writer, &(struct rec_remark){node, "has no perf map"});
        rec_writer_remark(scene.writer, &(struct rec_remark){java, "has no frame pointers"});
        scene_samples(&scene, 90 * window, node, 0, 1);
        scene.health.count[HEALTH_SAMPLES_LOST_RING] = 21;
        scene_end(&scene, 90 * window + 60);
    }
    assert_prints(SNAPSHOT "--pid 1 2>&1 >/dev/null | cut -c10-44",
                  "node (pid 1): has no perf map\n"
                  "covered 2027-01-02 03:00:00.000 to \n"
                  "there is no data for 30 s in betwee\n"
                  "profd lost 42 of its samples in or \n",
                  NULL);
}

static void files_are_read_once_and_bad_ones_named(void **state G_GNUC_UNUSED)
{
    record_family();
    assert_prints("cp 1.rec copy.rec; profctl --from 1.rec snapshot --from . --pid 10",
                  "root;f 1\n", NULL);
    assert_prints("echo text > bad.rec; " SNAPSHOT "--pid 10", "root;f 1\n", "left out: ./bad.rec");
    assert_refused("profctl top --from bad.rec", 1, "bad.rec");
    assert_refused("profctl top --from missing", 1, "cannot read missing: No such file");
    assert_refused("mkfifo pipe; profctl top --from pipe", 1, "not a regular file");
    assert_refused("mkdir shut; cp *.rec shut; chmod 0 shut/*; " WITHOUT_PRIVILEGE
                   "profctl top --from shut",
                   1, "join the group profd");
    assert_refused("mkdir empty; profctl top --from empty", 1, "no readable recording");
    assert_prints("printf XXXX | dd of=1.rec bs=1 seek=$(grep -abo root 1.rec | cut -d: -f1) "
                  "conv=notrunc; profctl snapshot --from 1.rec",
                  "", "1.rec is corrupt");
}

static void wrong_usage_names_what_is_allowed(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"snapshots", "the commands are status, snapshot, top, "},
        {"snapshot --nope", "--nope (see 'profctl snapshot --help')"},
        {"snapshot 123", "unexpected argument '123'"},
        {"snapshot --pid", "--pid"},
        {"snapshot --pid 0", "positive number"},
        {"snapshot --pid ''", "positive number"},
        {"snapshot --tid 4294967297", "positive number"},
        {"snapshot --pid \"$(printf 'a\\n\\033')\"", "'a?\?'"},
        {"snapshot --container ''", "--container cannot be empty"},
        {"snapshot --children", "needs --pid"},
        {"snapshot --kind heap", "allowed: cpu"},
        {"snapshot --format svg", "allowed: folded"},
        {"snapshot --by host", "allowed: thread, pid"},
        {"top --since yesterday", "such as 5m"},
        {"top --since 1m --until 2m", "before --until"},
        {"top --at 1m --since 2m", "only one"},
        {"top --duration 0", "such as 500ms"},
        {"top --duration 1s --from .", "--from"},
        {"top --socket s --from .", "only one"},
        {"sched --limit -1", "number of rows"},
        {"status --pid 1", "--pid"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *command = g_strconcat("profctl ", cases[i][0], NULL);
        assert_refused(command, 2, cases[i][1]);
    }
}

static void every_command_has_help_and_a_version(void **state G_GNUC_UNUSED)
{
    assert_prints("for c in '' status snapshot top sched; do profctl $c --help | grep Examples && "
                  "profctl $c --version | cut -c1-7; done | sort | uniq -c | tr -d ' '",
                  "5Examples:\n5profctl\n", NULL);
    assert_prints("profctl; echo $?", "2\n", "Usage");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(names_select),
        SCENE_TEST(children_are_followed_across_windows),
        SCENE_TEST(a_reused_pid_is_two_processes),
        SCENE_TEST(times_select),
        SCENE_TEST(what_is_missing_is_said),
        SCENE_TEST(files_are_read_once_and_bad_ones_named),
        SCENE_TEST(wrong_usage_names_what_is_allowed),
        SCENE_TEST(every_command_has_help_and_a_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
