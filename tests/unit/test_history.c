/* Copies of recordings, recordings that overlap, and the list of them. */
#include <fcntl.h>
#include <unistd.h>

#include "scene.h"

#define EPOCH "@179885880"

static void write_second(struct scene *scene, GRand *random, int second)
{
    static const char *const stacks[] = {"main;read", "main;work;hash", "main;work", "idle"};
    uint32_t api = scene_process(scene, 1, "api", NULL), hog = scene_process(scene, 2, "hog", NULL);
    uint32_t db = scene_process(scene, 3, "db", NULL),
             other = scene_process(scene, 4, "other", NULL);
    for (int i = 0; i < 20; i++)
        scene_samples(
            scene, second + g_rand_double(random), (uint32_t[]){api, hog, db, other}[i % 4],
            scene_stack(scene, i % 4 == 1 ? "deflate" : stacks[g_rand_int_range(random, 0, 4)]), 1);
    scene_samples(scene, second + 0.65, api, scene_stack(scene, "main;hottest"), 9);
    uint64_t start_ns = SECONDS(second), wait_ns = SECONDS(g_rand_double_range(random, 0.3, 0.5));
    uint64_t woken_ns = start_ns + SECONDS(0.25);
    const struct rec_holder holder = {REC_HOLDER_THREAD, hog, wait_ns};
    rec_writer_activity(scene->writer,
                        &(struct rec_activity){api, start_ns, start_ns + NS_PER_S,
                                               SECONDS(0.75) - wait_ns, wait_ns, SECONDS(0.25),
                                               .switches = 9, .holders = &holder, .holder_count = 1,
                                               .state = REC_RUNNING});
    rec_writer_wait(scene->writer,
                    &(struct rec_wait){api, 0, woken_ns, woken_ns + wait_ns, &holder, 1});
    rec_writer_block(scene->writer,
                     &(struct rec_block){api, scene_stack(scene, "main;recv"), .start_ns = start_ns,
                                         .from_ns = start_ns, .end_ns = woken_ns,
                                         .waker = REC_WAKER_THREAD, .waker_thread = db,
                                         .waker_stack = scene_stack(scene, "main;send")});
    rec_writer_cpu_activity(
        scene->writer,
        &(struct rec_cpu_activity){0, start_ns, start_ns + NS_PER_S, NS_PER_S, .switches = 30});
}

/* Windows of two seconds, from second 1 to 7. */
static void record_windows(uint32_t seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    assert_int_equal(g_mkdir_with_parents("d/incidents", 0700), 0);
    for (int start = 1; start < 7; start += 2) {
        g_autofree char *path = g_strdup_printf("d/%d.rec", start);
        struct scene scene = scene_begin(path, start, 49);
        write_second(&scene, random, start);
        write_second(&scene, random, start + 1);
        scene_end(&scene, start + 2);
    }
}

static void assert_same(const char *command, const char *one, const char *other)
{
    g_autofree char *both = g_strdup_printf("profctl %s %s | tr , '\\n' >one; test -s one && "
                                            "profctl %s %s | tr , '\\n' | diff one - >&2",
                                            command, one, command, other);
    assert_prints(both, "", NULL);
}

static void a_copy_gives_the_same_answers(void **state G_GNUC_UNUSED)
{
    static const char *const commands[] = {"snapshot", "snapshot --kind wakeup", "sched --json",
                                           "why --json"};
    for (uint32_t seed = 0; seed < 4; seed++) {
        record_windows(seed);
        g_autofree char *selection = g_strdup_printf(
            "--from d --since " EPOCH "1.%u --until " EPOCH "5.%u --pid 1", 2 * seed, 7 - 2 * seed);
        g_autofree char *save = g_strconcat("profctl snapshot -o a.rec ", selection, NULL);
        assert_prints(save, "", NULL);
        for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
            assert_same(commands[i], selection, "--from a.rec --pid 1");
    }
    assert_prints("profctl why --from a.rec | grep -m1 -o deflate", "deflate\n", NULL);
    assert_prints("profctl snapshot --from a.rec | cut -d';' -f1 | uniq", "api\n", NULL);
    assert_refused("profctl top --from a.rec --pid 4", 1, "no such pid");
}

static void what_overlaps_is_read_once(void **state G_GNUC_UNUSED)
{
    record_windows(1);
    assert_prints(
        "profctl snapshot --from d --since " EPOCH "2.4 --until " EPOCH "5.4 -o i.rec && "
        "profctl snapshot --from d --pid 2 -o hog.rec && cp -r d e && mv i.rec e/incidents",
        "", NULL);
    assert_same("snapshot", "--from d", "--from hog.rec --from e --from d --from d/3.rec");
    assert_same("sched --json", "--from d", "--from e --from e/incidents");
    /* The incident stands in for a window that is gone. */
    assert_int_equal(unlink("e/3.rec"), 0);
    assert_same("snapshot", "--from d", "--from e");
    assert_prints("profctl list --from e --from e | tr -s ' ' | cut -d' ' -f1-4",
                  "KIND START LENGTH SIZE\nwindow 2027-01-02 03:00:01.000 2\nwindow 2027-01-02 "
                  "03:00:05.000 2\nincident 2027-01-02 03:00:02.400 3\n",
                  NULL);
    /* The longer copy wins, and ends inside a wait that the window has too. */
    assert_prints("profctl snapshot --from d --until " EPOCH "5.4 -o long.rec; "
                  "profctl sched --from long.rec --from d --json | grep -o '\"holders\"' | wc -l",
                  "6\n", NULL);
}

static void a_copy_keeps_its_gaps(void **state G_GNUC_UNUSED)
{
    record_windows(1);
    assert_prints("profctl snapshot --from d/1.rec --from d/5.rec -o a.rec 2>/dev/null; profctl "
                  "top --from a.rec >/dev/null",
                  "",
                  "no data for 2 s in between; the longest gap is from 2027-01-02 03:00:03.000 to "
                  "2027-01-02 03:00:05.000");
    assert_same("snapshot", "--from d", "--from a.rec --from d/3.rec");
}

static void hosts_merge_but_not_into_one_file(void **state G_GNUC_UNUSED)
{
    record_windows(1);
    const struct rec_header header = {"web2",
                                      "boot2",
                                      .start_ns = SECONDS(1),
                                      .realtime_offset_ns = SCENE_EPOCH_S * NS_PER_S,
                                      .hz = 49,
                                      .sched = true};
    struct scene scene = {.fd = open("web2.rec", O_RDWR | O_CREAT | O_CLOEXEC, 0600), .hz = 49};
    scene.writer = rec_writer_new(scene.fd, &header);
    scene_samples(&scene, 2, scene_process(&scene, 9, "hog", NULL), scene_stack(&scene, "deflate"),
                  5);
    scene_end(&scene, 3);
    assert_prints("profctl snapshot --from d --from web2.rec --comm hog", "hog;deflate 35\n",
                  "merged 2 hosts");
    assert_prints("profctl snapshot --from d --from web2.rec -o a.rec || test ! -e a.rec", "",
                  "another host or boot");
    scene = scene_begin("d/7.rec", 7, 99);
    scene_end(&scene, 9);
    assert_prints("profctl snapshot --from d -o a.rec || test ! -e a.rec", "",
                  "the sampling rate changes at 2027-01-02 03:00:07.000");
}

static void wrong_usage_is_refused(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"snapshot --hz 99", "needs --duration"},
        {"snapshot --duration 1s --hz 10000", "from 1 to 9999"},
        {"record -- true", "give -o FILE"},
        {"record -o a.rec true", "give -- COMMAND"},
        {"record start a -o a.rec", "-o goes with stop"},
        {"record stop a -o a.rec --hz 9", "--hz goes with start"},
        {"list --at 1m --since 2m", "only one"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *command = g_strconcat("profctl ", cases[i][0], NULL);
        assert_refused(command, 2, cases[i][1]);
    }
}

/* Two seconds in which one thread runs in one function. */
static void write_traced(const char *path, int start_s, int set_back_s, const char *function)
{
    const struct rec_header header = {"web1",
                                      "boot",
                                      .start_ns = SECONDS(start_s),
                                      .realtime_offset_ns = (SCENE_EPOCH_S - set_back_s) * NS_PER_S,
                                      .hz = 1,
                                      .sched = true};
    struct scene scene = {.fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600), .hz = 1};
    scene.writer = rec_writer_new(scene.fd, &header);
    uint32_t thread = scene_process(&scene, 10, "app", NULL);
    scene_samples(&scene, start_s + 1.5, thread, scene_stack(&scene, function), 1);
    rec_writer_event(scene.writer, &(struct rec_event){header.start_ns, .kind = REC_EVENT_CURRENT});
    rec_writer_event(scene.writer, &(struct rec_event){SECONDS(start_s + 1), .thread = thread});
    rec_writer_traced(scene.writer, &(struct rec_traced){header.start_ns, SECONDS(start_s + 2)});
    scene_end(&scene, start_s + 2);
}

static void a_clock_that_is_set_back_keeps_order_and_lengths(void **state G_GNUC_UNUSED)
{
    write_traced("b.rec", 4, 0, "before");
    write_traced("a.rec", 6, 3, "after");
    const char *remark = "the clock was set back by 3 s, to 2027-01-02 03:00:03";
    assert_prints("profctl snapshot --from . --format schedviz | tar -xzO ebpf_trace | grep ^S: | "
                  "cut -d: -f2,6",
                  "1:a\n3b9aca00:0\n77359400:a\nb2d05e01:400000\n", remark);
    g_autoptr(json_object) speedscope =
        scene_run_json("profctl snapshot --from . --format speedscope");
    assert_json_text(speedscope, "/shared/frames/0/name", "before");
    assert_json_int(speedscope, "/profiles/0/samples/0/0", 0);
    assert_prints("profctl diff --from . --base-from a.rec | head -1",
                  "CPU-seconds per second: 0.500 in the base (1 samples), 0.500 now (2 samples)\n",
                  remark);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(a_copy_gives_the_same_answers),
        SCENE_TEST(what_overlaps_is_read_once),
        SCENE_TEST(a_copy_keeps_its_gaps),
        SCENE_TEST(hosts_merge_but_not_into_one_file),
        SCENE_TEST(wrong_usage_is_refused),
        SCENE_TEST(a_clock_that_is_set_back_keeps_order_and_lengths),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
