#include <math.h>

#include "scene.h"

enum {
    SAMPLES = 20000,
    FUNCTIONS = 200,
    PAIRS = 20,
};

struct run {
    double slower;      /* the cost of "target", which has a tenth of the samples at 1 */
    unsigned burst;     /* samples in a row that are of one function */
    bool shared_callee; /* all the work is done in it */
    double drift;       /* how much each function's cost differs from run to run */
};

/* The other functions' costs fall off as in real programs. */
static void write_run(const char *path, GRand *random, struct run run)
{
    struct scene scene = scene_begin(path, 0, 1000);
    uint32_t thread = scene_process(&scene, 10, "app", NULL), stacks[FUNCTIONS];
    double reach[FUNCTIONS], sum = 0;
    for (int i = 0; i < FUNCTIONS; i++) {
        g_autofree char *name =
            i ? g_strdup_printf("main;part%d;f%d", i % 7, i) : g_strdup("main;part1;target");
        stacks[i] = scene_stack(&scene, name);
        if (run.shared_callee)
            stacks[i] = scene_function(&scene, stacks[i], "spin");
        double cost = i ? 0.9 / (i * 5.873) : 0.1 * (run.slower ?: 1);
        reach[i] = sum += cost * exp(run.drift * g_rand_double_range(random, -1, 1));
    }
    for (unsigned sample = 0, burst = run.burst ?: 1; sample < SAMPLES; sample += burst) {
        int i = 0;
        for (double drawn = g_rand_double_range(random, 0, sum); reach[i] < drawn;)
            i++;
        scene_samples(&scene, sample / 1000.0, thread, stacks[i], burst);
    }
    scene_end(&scene, SAMPLES / 1000.0);
}

static json_object *compare(void)
{
    return scene_run_json("profctl diff --base-from base.rec --from now.rec --json");
}

static const char *first(json_object *diff, const char *member)
{
    return json_get_text(json_at(diff, "/functions/0"), member);
}

static void test_a_slower_function_comes_first(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int flagged = 0;
    for (int pair = 0; pair < PAIRS; pair++) {
        write_run("base.rec", random, (struct run){0});
        write_run("now.rec", random, (struct run){.slower = 1.2});
        g_autoptr(json_object) diff = compare();
        assert_string_equal(first(diff, "name"), "target");
        assert_json_text(diff, "/functions/1/verdict", "noise");
        flagged += g_str_equal(first(diff, "verdict"), "costlier");
    }
    assert_in_range(flagged, PAIRS * 3 / 4, PAIRS);
}

static void test_identical_runs_flag_nothing(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    const struct run kinds[] = {{0}, {.burst = 20}, {.drift = 0.2}};
    for (size_t kind = 0; kind < G_N_ELEMENTS(kinds); kind++) {
        int quiet = 0;
        for (int pair = 0; pair < PAIRS; pair++) {
            write_run("base.rec", random, kinds[kind]);
            write_run("now.rec", random, kinds[kind]);
            g_autoptr(json_object) diff = compare();
            quiet += g_str_equal(first(diff, "verdict"), "noise");
        }
        assert_in_range(quiet, kinds[kind].drift ? PAIRS * 3 / 4 : PAIRS - 1, PAIRS);
    }
}

static void test_one_change_explains_the_other_shares(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    const struct run changes[] = {{.slower = 20}, {.slower = 0.01}, {1.5, .shared_callee = true}};
    for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
        write_run("base.rec", random, (struct run){.shared_callee = changes[i].shared_callee});
        write_run("now.rec", random, changes[i]);
        g_autoptr(json_object) diff = compare();
        assert_string_equal(first(diff, "name"), "target");
        assert_string_equal(first(diff, "verdict"), changes[i].slower > 1 ? "costlier" : "cheaper");
        assert_string_equal(first(diff, "cost"), changes[i].shared_callee ? "total" : "self");
        assert_json_text(diff, "/functions/1/verdict", "noise");
    }
}

static void steady(struct scene *scene, double start_s, uint32_t thread, unsigned a, unsigned b)
{
    for (int i = 0; i < 100; i++) {
        scene_samples(scene, start_s + i / 10.0, thread, scene_stack(scene, "main;a"), a);
        scene_samples(scene, start_s + i / 10.0, thread, scene_stack(scene, "main;b"), b);
    }
}

static void assert_verdict(const char *frames, unsigned base, unsigned now, const char *verdict)
{
    for (int side = 0; side < 2; side++) {
        struct scene scene = scene_begin(side ? "now.rec" : "base.rec", 0, 1000);
        uint32_t thread = scene_process(&scene, 10, "app", NULL);
        unsigned part = side ? now : base;
        for (int i = 0; i < SAMPLES / 400; i++) {
            scene_samples(&scene, i, thread, scene_stack(&scene, frames), part);
            scene_samples(&scene, i, thread, scene_stack(&scene, "main;rest"), 400 - part);
        }
        scene_end(&scene, SAMPLES / 400.0);
    }
    g_autoptr(json_object) diff = compare();
    assert_string_equal(first(diff, "verdict"), verdict);
}

/* Counts are of 400. The changes that are noise were seen between real runs of one program. */
static void test_what_the_host_decides_is_noise(G_GNUC_UNUSED void **state)
{
    assert_verdict("main;allocate", 18, 21, "noise");
    assert_verdict("main;k:asm_common_interrupt;k:net_rx_action", 1, 9, "noise");
    assert_verdict("main;k:asm_common_interrupt;k:net_rx_action", 1, 40, "costlier");
    assert_verdict("main;k:do_syscall_64;k:net_rx_action", 1, 9, "costlier");
    assert_verdict("main;new_function", 0, 3, "costlier");

    assert_verdict("main;k:asm_sysvec_reschedule_ipi;k:irqentry_exit", 0, 40, "costlier");
    g_autoptr(json_object) diff =
        scene_run_json("profctl diff --base-from base.rec --from now.rec --pid 10 --json");
    assert_string_equal(first(diff, "verdict"), "noise");
    assert_json_text(diff, "/functions/1/name", "irqentry_exit_[k]");
}

#define FIRST_HALF "--base-since '2027-01-02 03:00' "
#define SECOND_HALF "--from 1.rec --since '2027-01-02 03:00:10' "

static void test_more_traffic_is_no_regression(G_GNUC_UNUSED void **state)
{
    struct scene scene = scene_begin("1.rec", 0, 1000);
    steady(&scene, 0, scene_process(&scene, 10, "app", NULL), 9, 1);
    steady(&scene, 10, scene_process(&scene, 11, "app2", NULL), 27, 3);
    scene_end(&scene, 20);
    assert_prints(
        "profctl diff " SECOND_HALF FIRST_HALF,
        "CPU-seconds per second: 0.100 in the base (1000 samples), 0.300 now (3000 samples)\n"
        "No function's share changed by more than noise.\n\n"
        "Within noise:\n"
        "CHANGE    BASE     NOW  BASE CPU/s  NOW CPU/s     Z  FUNCTION\n"
        " +0.00  90.00%  90.00%      0.0900     0.2700  +0.0  a\n"
        " +0.00  10.00%  10.00%      0.0100     0.0300  +0.0  b\n",
        NULL);
    const char *folded = "app2;main;a 2700 2700\napp2;main;b 300 300\n";
    assert_prints("profctl diff --format folded --from 1.rec --pid 11 --base-pid 10", folded, NULL);
    assert_prints("profctl diff --format folded " SECOND_HALF "--base-until '2027-01-02 03:00:10'",
                  folded, NULL);
    g_auto(outcome_t) overlapping =
        scene_run("profctl diff --from 1.rec --base-at '2027-01-02 03:00'");
    assert_contains(overlapping.err, "the two ranges overlap");

    g_auto(outcome_t) empty = scene_run("profctl diff --from 1.rec --base-until @5");
    assert_int_equal(empty.code, 1);
    assert_contains(empty.err, "the base selection has no samples");
    assert_refused("profctl diff --from 1.rec", 2, "say what to compare with");
    assert_refused("profctl diff --base-since never", 2, "--base-since cannot be 'never'");
    assert_refused("profctl diff --base-since 1m --base-until 2m", 2, "before --base-until");
    assert_refused("profctl diff --base-pid 1 -o x.svg", 2, "needs a format");
}

/* One sample, in a function of this name or, without one, at the offset. */
static void write_frame(const char *path, struct rec_module module, const char *name,
                        uint64_t offset)
{
    struct scene scene = scene_begin(path, 0, 100);
    struct rec_location location = {rec_writer_module(scene.writer, &module), offset, offset,
                                    &(struct source_frame){.function = name}, name != NULL};
    scene_samples(&scene, 0, scene_process(&scene, 10, "app", NULL),
                  rec_writer_stack(scene.writer, 0, rec_writer_location(scene.writer, &location)),
                  1);
    scene_end(&scene, 1);
}

static void assert_one_frame(const char *name, const char *remark)
{
    g_autofree char *line = g_strdup_printf("app;%s 1 1\n", name);
    assert_prints("profctl diff --base-from base.rec --from now.rec --format folded", line, remark);
}

static void test_generated_names_compare(G_GNUC_UNUSED void **state)
{
    static const char *const names[][3] = {
        {"sum.isra.0", "sum.constprop.3.cold", "sum"},
        {"sum.llvm.8812", "sum [clone .part.1]", "sum"},
        {"a::{lambda(int)#1}::operator()", "a::{lambda(int)#2}::operator()",
         "a::{lambda(int)}::operator()"},
        {"a::{closure#0}::h0123456789abcdef", "a::{closure#1}", "a::{closure}"},
        {"main.run.func1", "main.run.func3.2", "main.run.func"},
        {"sha256_block", "sha256_block", "sha256_block"},
        {"JS:~f /srv/app-1.2/a.js:10:5", "JS:*f /srv/app-1.3/a.js:12:5", "JS:f /srv/app/a.js_[j]"},
        {"py::f:/releases/20270101/a.py", "py::f:/releases/20270102/a.py",
         "py::f:/releases/*/a.py_[j]"},
        {"A$$Lambda$14/0x0000000800c01000.run", "A$$Lambda/0x00007f31a8000a00.run",
         "A$$Lambda.run_[j]"},
        {"A.lambda$main$0", "A.lambda$main$4", "A.lambda$main_[j]"},
        {"A::F()[QuickJitted]", "A::F()[OptimizedTier1]", "A::F()_[j]"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        struct rec_module module = {.code = g_str_has_suffix(names[i][2], "_[j]") ? REC_JIT
                                                                                  : REC_NATIVE};
        write_frame("base.rec", module, names[i][0], 0);
        write_frame("now.rec", module, names[i][1], 0);
        assert_one_frame(names[i][2], NULL);
    }
}

static void test_offsets_compare_only_within_a_build(G_GNUC_UNUSED void **state)
{
    struct rec_module old = {.path = "/lib/libz.so.1.2.11", .build_id = "aa11"};
    struct rec_module new = {.path = "/lib/libz.so.1.3", .build_id = "bb22"};
    write_frame("base.rec", old, NULL, 0x100);
    write_frame("now.rec", old, NULL, 0x100);
    assert_one_frame("[libz.so+0x100]", NULL);
    write_frame("now.rec", new, NULL, 0x180);
    assert_one_frame("[libz.so]", "compared as a whole");
    write_frame("now.rec", old, "inflate", 0x100);
    assert_one_frame("[libz.so]", "compared as a whole");
    write_frame("now.rec", (struct rec_module){.path = "/lib/libz-ng.so", .build_id = "cc"}, NULL,
                0);
    assert_one_frame("[unnamed code]", "libz-ng.so, libz.so");
}

static void test_callers_and_callees(G_GNUC_UNUSED void **state)
{
    struct scene scene = scene_begin("1.rec", 0, 1000);
    uint32_t thread = scene_process(&scene, 10, "app", NULL);
    scene_samples(&scene, 0, thread, scene_stack(&scene, "main;parse;parse;parse;parse_number"), 5);
    scene_samples(&scene, 0, thread, scene_stack(&scene, "main;load;parse"), 3);
    scene_samples(&scene, 0, thread, scene_stack(&scene, "parse;copy"), 2);
    scene_samples(&scene, 0, thread, scene_stack(&scene, "main;copy"), 10);
    scene_end(&scene, 1);
    assert_prints("profctl top --from 1.rec --callers parse",
                  "parse: 10 ms in all\n"
                  "SHARE  TOTAL  CALLER\n"
                  "50.0%   5 ms  main\n"
                  "50.0%   5 ms  parse\n"
                  "30.0%   3 ms  load\n"
                  "20.0%   2 ms  [none]\n",
                  NULL);
    assert_prints("profctl top --from 1.rec --callees parse",
                  "parse: 10 ms in all\n"
                  "SHARE  TOTAL  CALLEE\n"
                  "50.0%   5 ms  parse\n"
                  "50.0%   5 ms  parse_number\n"
                  "30.0%   3 ms  [self]\n"
                  "20.0%   2 ms  copy\n",
                  NULL);
    g_autoptr(json_object) part = scene_run_json("profctl top --from 1.rec --callers numb --json");
    assert_json_text(part, "/function", "parse_number");
    assert_json_int(part, "/callers/0/total", 5);
    g_auto(outcome_t) ambiguous = scene_run("profctl top --from 1.rec --callers pars");
    assert_int_equal(ambiguous.code, 1);
    assert_contains(ambiguous.err, "2 functions have 'pars'");
    assert_refused("profctl top --from 1.rec --live", 2, "cannot go with --from");
    assert_refused("profctl top --from 1.rec --debug-dir missing", 1, "missing: No such file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(test_a_slower_function_comes_first),
        SCENE_TEST(test_identical_runs_flag_nothing),
        SCENE_TEST(test_one_change_explains_the_other_shares),
        SCENE_TEST(test_what_the_host_decides_is_noise),
        SCENE_TEST(test_more_traffic_is_no_regression),
        SCENE_TEST(test_generated_names_compare),
        SCENE_TEST(test_offsets_compare_only_within_a_build),
        SCENE_TEST(test_callers_and_callees),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
