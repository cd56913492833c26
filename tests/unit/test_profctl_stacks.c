/* profctl snapshot and top, and the folded file of a window. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/fd.h"
#include "export/window_files.h"
#include "scene.h"

#define FLAMEGRAPH "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"

static uint32_t push(struct scene *scene, uint32_t caller, struct rec_module module,
                     struct rec_location location)
{
    location.module = rec_writer_module(scene->writer, &module);
    return rec_writer_stack(scene->writer, caller, rec_writer_location(scene->writer, &location));
}

static char *window_folded(const char *path)
{
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    g_autoptr(recording_t) recording = recording_open(fd, path, NULL);
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    export_window_cpu_folded(recording, out);
    fclose(out);
    return text;
}

static void frames_are_marked_by_kind(void **state G_GNUC_UNUSED)
{
    struct scene scene = scene_begin("a.rec", 0, 49);
    uint32_t thread = scene_process(&scene, 7, "app", NULL);
    const struct source_frame frames[] = {{.function = "outer"}, {.function = "inner"}};
    const struct rec_location named = {.frames = frames, .frame_count = 1}, unnamed = {0};
    const struct rec_module libc = {.path = "/usr/lib/libc.so.6"};

    uint32_t stack =
        push(&scene, 0, libc, (struct rec_location){.frames = frames, .frame_count = 2});
    stack = push(&scene, stack, (struct rec_module){.code = REC_JIT}, named);
    stack = push(&scene, stack, (struct rec_module){.code = REC_INTERPRETED}, named);
    stack = push(&scene, stack, (struct rec_module){.code = REC_JIT}, unnamed);
    stack = push(&scene, stack, (struct rec_module){.code = REC_INTERPRETED}, unnamed);
    stack = push(&scene, stack, (struct rec_module){.code = REC_NATIVE}, unnamed);
    stack = push(&scene, stack, (struct rec_module){.code = REC_KERNEL}, named);
    scene_samples(&scene, 1, thread,
                  push(&scene, stack, (struct rec_module){.code = REC_KERNEL}, unnamed), 1);
    for (uint64_t offset = 0x1a0; offset < 0x1a3; offset++) {
        stack = push(&scene, 0, libc,
                     (struct rec_location){.offset = offset, .function_offset = 0x1a0});
        rec_writer_sample(scene.writer, &(struct rec_sample){.weight_ns = NS_PER_S / 49,
                                                             .thread = thread,
                                                             .stack = stack,
                                                             .truncated = true});
    }
    scene_samples(&scene, 1, thread, 0, 2);
    scene_end(&scene, 60);

    assert_prints("profctl snapshot --from a.rec",
                  "app;[missed] 2\n"
                  "app;[truncated];[libc.so.6+0x1a0] 3\n"
                  "app;outer;inner_[i];outer_[j];outer_[j];[jit]_[j];[interpreted]_[j];[unknown];"
                  "outer_[k];[kernel]_[k] 1\n",
                  "covered 2027-01-02 03:00:00.000 to 2027-01-02 03:01:00.000 (1 min), sampled at "
                  "49 Hz");
}

static void record_services(void)
{
    const struct rec_cgroup unit = {.unit = "api.service"};
    const struct rec_cgroup unnamed = {.unit = "docker.service",
                                       .container_id = "0123456789abcdef"};
    const struct rec_cgroup pod = {
        .container_id = "ff", .container_name = "db", .pod_name = "pg-0", .pod_namespace = "prod"};
    struct scene scene = scene_begin("a.rec", 0, 100);
    uint32_t stack = scene_stack(&scene, "run");
    scene_samples(&scene, 1, scene_process(&scene, 1, "java", NULL), stack, 1);
    scene_samples(&scene, 1, scene_process(&scene, 2, "java", &unit), stack, 2);
    scene_samples(&scene, 1, scene_process(&scene, 3, "java", &unnamed), stack, 3);
    scene_samples(&scene, 1, scene_process(&scene, 4, "java", &pod), stack, 4);
    scene_end(&scene, 60);
}

static void only_window_files_have_the_service_in_front(void **state G_GNUC_UNUSED)
{
    record_services();
    g_autofree char *text = window_folded("a.rec");
    assert_string_equal(text, "0123456789ab;java;run 3\napi.service;java;run 2\n"
                              "java;run 1\npg-0/db;java;run 4\n");
    assert_prints("profctl snapshot --from a.rec", "java;run 10\n", NULL);
}

static void by_adds_a_root_frame(void **state G_GNUC_UNUSED)
{
    record_services();
    assert_prints("profctl snapshot --from a.rec --by pid -p 2", "pid-2;java;run 2\n", NULL);
    assert_prints("profctl snapshot --from a.rec --by thread -p 2", "java-2;java;run 2\n", NULL);
    assert_prints("profctl snapshot --from a.rec --by unit",
                  "[no unit];java;run 5\napi.service;java;run 2\ndocker.service;java;run 3\n",
                  NULL);
    assert_prints("profctl snapshot --from a.rec --by container",
                  "0123456789ab;java;run 3\n[no container];java;run 3\npg-0/db;java;run 4\n", NULL);
    assert_prints("profctl snapshot --from a.rec --by pod",
                  "[no pod];java;run 6\nprod/pg-0;java;run 4\n", NULL);
}

static void counts_scale_to_the_latest_rate(void **state G_GNUC_UNUSED)
{
    struct scene scene = scene_begin("z.rec", 0, 50);
    scene_samples(&scene, 1, scene_process(&scene, 1, "app", NULL), scene_stack(&scene, "a"), 5);
    scene_end(&scene, 60);
    scene = scene_begin("a.rec", 60, 100);
    scene_samples(&scene, 61, scene_process(&scene, 1, "app", NULL), scene_stack(&scene, "a"), 1);
    scene_end(&scene, 120);
    assert_prints("profctl snapshot --from .", "app;a 11\n", "scaled to 100 Hz");
}

static void fractions_of_a_count_keep_the_total(void **state G_GNUC_UNUSED)
{
    struct scene scene = scene_begin("a.rec", 0, 100);
    uint32_t thread = scene_process(&scene, 1, "app", NULL);
    for (char name[] = "a"; *name <= 'f'; ++*name)
        rec_writer_sample(scene.writer, &(struct rec_sample){.weight_ns = NS_PER_S / 300,
                                                             .thread = thread,
                                                             .stack = scene_stack(&scene, name)});
    scene_end(&scene, 60);
    assert_prints("profctl snapshot --from a.rec", "app;b 1\napp;e 1\n", NULL);
}

static void unsafe_names_are_respelt_then_merged(void **state G_GNUC_UNUSED)
{
    struct scene scene = scene_begin("a.rec", 0, 49);
    uint32_t thread = scene_process(&scene, 1, "#1;\xe2\x82", NULL);
    const char *names[] = {"a\nb", "a\033b", "worker 7", "worker\u00a07", "v 1.5", "x 1y", ""};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        scene_samples(&scene, 1, thread, scene_function(&scene, 0, names[i]), 1);
    scene_end(&scene, 60);
    assert_prints("profctl snapshot --from a.rec | cut -d';' -f2",
                  "[app+0x0] 1\na?b 2\nv_1.5 1\nworker_7 2\nx 1y 1\n", NULL);
    assert_prints("profctl snapshot --from a.rec | cut -d';' -f1 | uniq", "_1:\ufffd\ufffd\n",
                  NULL);
}

static unsigned record_hostile_names(GRand *random)
{
    struct scene scene = scene_begin("a.rec", 0, 49);
    unsigned total = 0;
    for (uint32_t pid = 1; pid <= 300; pid++) {
        g_autofree char *name = scene_hostile_name(random), *unit = scene_hostile_name(random);
        uint32_t thread = scene_process(&scene, pid, name, &(struct rec_cgroup){.unit = unit});
        rec_writer_remark(scene.writer, &(struct rec_remark){thread, unit});
        uint32_t stack = 0;
        for (int depth = g_rand_int_range(random, 0, 4); depth--;) {
            g_autofree char *function = scene_hostile_name(random);
            stack = scene_function(&scene, stack, function);
        }
        unsigned count = g_rand_int_range(random, 1, 4);
        scene_samples(&scene, 1, thread, stack, count);
        total += count;
    }
    scene_end(&scene, 60);
    return total;
}

static void assert_well_folded(const char *text, unsigned total)
{
    assert_printable(text);
    g_autoptr(GHashTable) stacks = g_hash_table_new(g_str_hash, g_str_equal);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; **line; line++) {
        assert_true(g_regex_match_simple("^[^#;][^;]*(;[^;]+)+ [1-9][0-9]*$", *line, 0, 0));
        char *count = strrchr(*line, ' ');
        *count = '\0';
        total -= strtoul(count + 1, NULL, 10);
        assert_false(g_regex_match_simple("\\s\\d+(\\.\\d*)?$", *line, 0, 0));
        assert_true(g_hash_table_add(stacks, *line));
    }
    assert_int_equal(total, 0);
}

static int64_t sum_of(json_object *array, const char *key)
{
    int64_t sum = 0;
    for (size_t i = 0; i < json_length(array); i++)
        sum += json_get_int(json_object_array_get_idx(array, i), key);
    return sum;
}

static void hostile_names_stay_text_and_totals_hold(void **state G_GNUC_UNUSED)
{
    for (uint32_t seed = 1; seed <= 3; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        unsigned total = record_hostile_names(random);
        g_autofree char *window = window_folded("a.rec");
        assert_well_folded(window, total);
        g_auto(outcome_t) snapshot = scene_run("profctl snapshot --from a.rec --by thread");
        assert_well_folded(snapshot.out, total);
        assert_printable(snapshot.err);

        assert_true(g_file_set_contents("window.folded", window, -1, NULL));
        g_auto(outcome_t) graph = scene_run("perl " FLAMEGRAPH " window.folded");
        g_autofree char *all = g_strdup_printf("all (%u samples, 100%%)", total);
        assert_string_equal(graph.err, "");
        assert_contains(graph.out, all);

        g_autoptr(json_object) stacks = scene_run_json("profctl snapshot --from a.rec --json");
        assert_int_equal(sum_of(json_at(stacks, "/stacks"), "count"), total);
        g_autoptr(json_object) top = scene_run_json("profctl top --from a.rec --json");
        assert_int_equal(sum_of(json_at(top, "/functions"), "self"), total);
        g_autoptr(json_object) units = scene_run_json("profctl top --from a.rec --json --by unit");
        assert_int_equal(sum_of(json_at(units, "/groups"), "total"), total);
        g_auto(outcome_t) table = scene_run("profctl top --from a.rec --by process -n 0");
        assert_printable(table.out);
    }
}

static void top_counts_recursion_once(void **state G_GNUC_UNUSED)
{
    struct scene scene = scene_begin("a.rec", 0, 100);
    uint32_t thread = scene_process(&scene, 1, "app", NULL);
    scene_samples(&scene, 1, thread, scene_stack(&scene, "main;f;g;f;g"), 6);
    scene_samples(&scene, 1, thread, scene_stack(&scene, "main;f;f;f"), 3);
    scene_samples(&scene, 1, thread, scene_stack(&scene, "main;g"), 1);
    scene_end(&scene, 60);
    assert_prints("profctl top --from a.rec",
                  "SELF%   SELF  TOTAL%   TOTAL  FUNCTION\n"
                  "70.0%  70 ms   70.0%   70 ms  g\n"
                  "30.0%  30 ms   90.0%   90 ms  f\n"
                  " 0.0%      0  100.0%  100 ms  main\n",
                  NULL);
    g_autoptr(json_object) top =
        scene_run_json("profctl top --from a.rec --json --sort total -n 2");
    assert_int_equal(json_length(json_at(top, "/functions")), 2);
    assert_json_text(top, "/functions/1/name", "f");
    assert_json_int(top, "/functions/1/total", 9);
    assert_json_int(top, "/samples", 10);
}

static void tables_have_the_latest_name_and_lines_that_of_the_time(void **state G_GNUC_UNUSED)
{
    struct scene scene = scene_begin("a.rec", 0, 100);
    scene_samples(&scene, 1, scene_process(&scene, 5, "sh", NULL), scene_stack(&scene, "a;x"), 2);
    scene_samples(&scene, 2, scene_process(&scene, 5, "cc", NULL), scene_stack(&scene, "y"), 3);
    scene_samples(&scene, 3, scene_process(&scene, 5, "sh", NULL), scene_stack(&scene, "b;x"), 2);
    scene_samples(&scene, 3, scene_process(&scene, 6, "ld", NULL), scene_stack(&scene, "y"), 1);
    scene_end(&scene, 60);
    assert_prints("profctl top --from a.rec --by process",
                  "SHARE    CPU  PID  PROCESS   SELF%  HOTTEST FUNCTION\n"
                  "87.5%  70 ms    5  sh        57.1%  x\n"
                  "12.5%  10 ms    6  ld       100.0%  y\n",
                  NULL);
    assert_prints("profctl top --from a.rec --by thread -n 1 | tail -1 | tr -s ' '",
                  "87.5% 70 ms 5 sh 57.1% x\n", NULL);
    assert_prints("profctl snapshot --from a.rec --pid 5", "cc;y 3\nsh;a;x 2\nsh;b;x 2\n", NULL);
}

static void an_output_file_is_whole_or_untouched(void **state G_GNUC_UNUSED)
{
    record_services();
    assert_prints("profctl snapshot --from a.rec -o out && chmod 600 out && ln -s out link && "
                  "profctl snapshot --from a.rec -p 2 -o link && cat out && stat -c %a out",
                  "java;run 2\n600\n", NULL);
    assert_refused("profctl snapshot --from a.rec --pid 99 -o out", 1, "no such pid 99");
    assert_prints("ulimit -f 0; profctl snapshot --from a.rec -o out; echo $?; cat out; ls -A",
                  "1\njava;run 2\na.rec\nlink\nout\n", "cannot write out: File too large");
    assert_refused("profctl snapshot --from a.rec -o missing/out", 1, "cannot write missing/out");
    assert_refused("profctl snapshot --from a.rec -o .", 1, "Is a directory");
    assert_refused("profctl snapshot --from a.rec -o a.svg", 2, "allowed: .folded");
    assert_prints("profctl snapshot --from a.rec -o /dev/stdout", "java;run 10\n", NULL);
    assert_prints("profctl snapshot --from a.rec >/dev/full; echo $?", "1\n", "No space left");
}

static void inlined_frames_cannot_multiply_without_end(G_GNUC_UNUSED void **state)
{
    struct source_frame frames[256] = {{.function = "real"}};
    for (size_t i = 1; i < G_N_ELEMENTS(frames); i++)
        frames[i].function = "inlined";
    struct scene scene = scene_begin("a.rec", 10, 49);
    uint32_t stack = 0;
    for (int i = 0; i < 1000; i++)
        stack = push(&scene, stack, (struct rec_module){.path = "/bin/app"},
                     (struct rec_location){.frames = frames, .frame_count = G_N_ELEMENTS(frames)});
    scene_samples(&scene, 11, scene_process(&scene, 7, "app", NULL), stack, 1);
    scene_end(&scene, 12);
    assert_prints("profctl snapshot --from a.rec | grep -o real | wc -l", "1000\n", NULL);
    assert_prints("profctl snapshot --from a.rec | grep -o inlined | wc -l", "4080\n", NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(frames_are_marked_by_kind),
        SCENE_TEST(only_window_files_have_the_service_in_front),
        SCENE_TEST(by_adds_a_root_frame),
        SCENE_TEST(inlined_frames_cannot_multiply_without_end),
        SCENE_TEST(counts_scale_to_the_latest_rate),
        SCENE_TEST(fractions_of_a_count_keep_the_total),
        SCENE_TEST(unsafe_names_are_respelt_then_merged),
        SCENE_TEST(hostile_names_stay_text_and_totals_hold),
        SCENE_TEST(top_counts_recursion_once),
        SCENE_TEST(tables_have_the_latest_name_and_lines_that_of_the_time),
        SCENE_TEST(an_output_file_is_whole_or_untouched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
