/* profctl sched, and the scheduling file of a window. */
#include <fcntl.h>
#include <stdlib.h>

#include "analysis/sched_report.h"
#include "base/fd.h"
#include "base/order.h"
#include "export/window_files.h"
#include "recording/wait_histogram.h"
#include "scene.h"

#define MS(ms) ((uint64_t)(ms)*NS_PER_MS)

/* A victim waits 200 ms at second 10.1, mostly behind a hog, and 99 times 1 ms. */
static void record_contention(const char *victim_name)
{
    struct scene scene = scene_begin("a.rec", 10, 49);
    uint32_t victim = scene_process(&scene, 7, victim_name, &(struct rec_cgroup){.path = "/api"});
    uint32_t hog = scene_process(&scene, 8, "hog", NULL);
    const struct rec_bucket buckets[] = {{wait_bucket(MS(1)), 99}, {wait_bucket(MS(200)), 1}};
    const struct rec_activity activities[] = {
        {.thread = victim,
         .start_ns = SECONDS(10),
         .end_ns = SECONDS(11),
         .run_ns = MS(400),
         .wait_ns = MS(300),
         .blocked_ns = MS(200),
         .unknown_ns = MS(100),
         .switches = 100,
         .preemptions = 40,
         .migrations = 4,
         .longest_wait_ns = MS(200),
         .buckets = buckets,
         .bucket_count = 2},
        {.thread = hog, .start_ns = SECONDS(10), .end_ns = SECONDS(12), .run_ns = SECONDS(2)},
    };
    rec_writer_activity(scene.writer, &activities[0]);
    rec_writer_activity(scene.writer, &activities[1]);
    const struct rec_holder holders[] = {{REC_HOLDER_THREAD, hog, MS(170)},
                                         {REC_HOLDER_OUTSIDE, 0, MS(15)},
                                         {REC_HOLDER_IDLE, 0, MS(10)},
                                         {REC_HOLDER_OTHERS, 0, MS(5)}};
    rec_writer_wait(scene.writer, &(struct rec_wait){victim, 3, MS(10100), MS(10300), holders, 4});
    rec_writer_cpu_activity(scene.writer,
                            &(struct rec_cpu_activity){3, SECONDS(10), SECONDS(12), MS(1500),
                                                       MS(100), MS(300), MS(100), 200});
    rec_writer_gap(scene.writer, &(struct rec_gap){3, MS(10400), MS(10500)});
    scene.health.count[HEALTH_SCHED_LOST_RING] = 17;
    scene_end(&scene, 12);
}

static void json_has_threads_cpus_and_worst_waits(void **state G_GNUC_UNUSED)
{
    record_contention("victim");
    g_autoptr(json_object) report = scene_run_json("profctl sched --from a.rec --json --pid 7");
    assert_string_equal(
        json_line(json_at(report, "/threads")),
        "[{\"pid\":7,\"tid\":7,\"comm\":\"victim\",\"cgroup\":\"/api\",\"unit\":null,"
        "\"container\":null,\"run_ns\":400000000,\"wait_ns\":300000000,\"throttled_ns\":0,"
        "\"blocked_ns\":200000000,\"uninterruptible_ns\":0,"
        "\"unknown_ns\":100000000,\"switches\":100,\"preemptions\":40,\"migrations\":4,"
        "\"waits\":100,\"wait_p50_ns\":1015808,\"wait_p90_ns\":1015808,\"wait_p99_ns\":1015808,"
        "\"wait_max_ns\":200000000}]");
    assert_json_int(report, "/wait_histogram/0/count", 99);
    assert_json_int(report, "/cpus/0/busy_ns", MS(1500));
    assert_json_text(report, "/worst_waits/0/start", "2027-01-02T03:00:10.100000Z");
    assert_json_int(report, "/worst_waits/0/wait_ns", MS(200));
    assert_json_int(report, "/worst_waits/0/holders/0/pid", 8);
    assert_json_text(report, "/worst_waits/0/holders/0/comm", "hog");
    assert_json_text(report, "/worst_waits/0/holders/1/comm", "[outside]");
    assert_json_text(report, "/worst_waits/0/holders/2/comm", "[idle]");
    assert_json_text(report, "/worst_waits/0/holders/3/comm", "[others]");
    assert_json_int(report, "/gaps/0/ns", MS(100));
}

static void a_window_file_is_what_profctl_prints(void **state G_GNUC_UNUSED)
{
    record_contention("\033[2J\"\\\n\xff");
    auto_fd int fd = open("a.rec", O_RDONLY | O_CLOEXEC);
    g_autoptr(recording_t) recording = recording_open(fd, "a.rec", NULL);
    FILE *out = fopen("a.json", "we");
    export_window_sched_json(recording, out);
    fclose(out);
    assert_prints("profctl sched --from a.rec --json | cmp - a.json", "", NULL);
    g_autoptr(json_object) report = scene_run_json("cat a.json");
    assert_json_text(report, "/threads/0/comm", "?[2J\"\\?\ufffd");
    g_auto(outcome_t) tables = scene_run("profctl sched --from a.rec");
    assert_printable(tables.out);
}

static void tables_name_the_culprit(void **state G_GNUC_UNUSED)
{
    record_contention("victim");
    g_auto(outcome_t) outcome = scene_run("profctl sched --from a.rec -n 1 | tr -s ' '");
    assert_contains(outcome.out,
                    " 7 7 victim 400 ms 300 ms 0 200 ms 0 100 ms 100 40 4 1.02 ms 1.02 ms "
                    "1.02 ms 200 ms\nand 1 more");
    assert_contains(outcome.out, "524 us 1.05 ms 99 ####");
    assert_contains(outcome.out, " 3 75.0% 5.0% 15.0% 5.0% 200\n");
    assert_contains(outcome.out, "03:00:10.100 200 ms 7 7 victim 3 hog (tid 8) 170 ms, [outside]");
    assert_contains(outcome.out, "03:00:10.400 100 ms 3\n");
    assert_contains(outcome.err, "lost 17 of its scheduler events");
}

static void a_straddling_activity_is_prorated(void **state G_GNUC_UNUSED)
{
    record_contention("victim");
    g_autoptr(json_object) report =
        scene_run_json("profctl sched --from a.rec --json --since @1798858810.75");
    /* The long wait was before the range, so this has 250 of the other 800 ms. */
    assert_json_int(report, "/threads/0/run_ns", MS(125));
    assert_json_int(report, "/threads/0/switches", 31);
    assert_json_int(report, "/threads/0/wait_max_ns", 1015808);
    assert_json_int(report, "/threads/1/run_ns", MS(1250));
    assert_int_equal(json_length(json_at(report, "/worst_waits")), 0);
    assert_json_int(report, "/gap_count", 0);
}

static struct sched_report *report_of(struct recording *recording, struct range range)
{
    struct sched_report *report = sched_report_new();
    struct view view = view_of(recording, range);
    sched_report_add(report, &view);
    sched_report_finish(report);
    return report;
}

static void record_random_seconds(GRand *random, uint64_t *run_ns, uint64_t *longest_ns)
{
    struct scene scene = scene_begin("a.rec", 0, 49);
    for (uint64_t second = 0; second < 50; second++) {
        g_autofree char *name = scene_hostile_name(random);
        struct rec_activity activity = {.thread = scene_process(&scene, 1, name, NULL),
                                        .start_ns = second * NS_PER_S,
                                        .end_ns = (second + 1) * NS_PER_S,
                                        .run_ns = g_rand_int_range(random, 0, NS_PER_S / 2),
                                        .wait_ns = g_rand_int_range(random, 1, NS_PER_S / 2),
                                        .switches = 7};
        activity.blocked_ns = NS_PER_S - activity.run_ns - activity.wait_ns;
        rec_writer_activity(scene.writer, &activity);
        rec_writer_wait(scene.writer,
                        &(struct rec_wait){.thread = activity.thread,
                                           .start_ns = activity.start_ns,
                                           .end_ns = activity.start_ns + activity.wait_ns});
        *run_ns += activity.run_ns;
        *longest_ns = MAX(*longest_ns, activity.wait_ns);
    }
    scene_end(&scene, 50);
}

static void adjacent_ranges_add_up(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    uint64_t run_ns = 0, longest_ns = 0;
    record_random_seconds(random, &run_ns, &longest_ns);
    auto_fd int fd = open("a.rec", O_RDONLY | O_CLOEXEC);
    g_autoptr(recording_t) recording = recording_open(fd, "a.rec", NULL);

    for (int round = 0; round < 200; round++) {
        uint64_t length_ns = SECONDS(g_rand_double_range(random, 0.01, 49.99));
        int64_t cut_ns = SCENE_EPOCH_S * NS_PER_S + (int64_t)length_ns;
        g_autoptr(sched_report_t) before = report_of(recording, (struct range){0, cut_ns});
        g_autoptr(sched_report_t) after = report_of(recording, (struct range){cut_ns, INT64_MAX});
        assert_int_equal(before->threads->len + after->threads->len, 2);
        const struct sched_thread *a = before->threads->pdata[0], *b = after->threads->pdata[0];
        assert_int_equal(a->run_ns + b->run_ns, run_ns);
        assert_int_equal(a->switches + b->switches, 50 * 7);
        assert_in_range(a->run_ns + a->wait_ns + a->blocked_ns, length_ns - 2, length_ns + 2);
        assert_int_equal(MAX(a->waits.longest_ns, b->waits.longest_ns), longest_ns);
    }

    g_autoptr(sched_report_t) all = report_of(recording, RANGE_ALL);
    assert_int_equal(all->worst_waits->len, SCHED_WORST_WAITS);
    assert_int_equal(((struct sched_wait *)all->worst_waits->pdata[0])->ns, longest_ns);
}

static int compare_lengths(const void *left, const void *right)
{
    return order_of(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void percentiles_are_within_a_bucket(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    uint64_t waits[300];
    for (size_t count = 1; count <= G_N_ELEMENTS(waits); count += 13) {
        struct histogram histogram = {0};
        for (size_t i = 0; i < count; i++) {
            waits[i] = (uint64_t)g_rand_int_range(random, 512, 1024)
                       << g_rand_int_range(random, 0, 24);
            histogram_add(&histogram, wait_bucket(waits[i]), 1);
            histogram.longest_ns = MAX(histogram.longest_ns, waits[i]);
        }
        qsort(waits, count, sizeof(*waits), compare_lengths);
        for (unsigned percent = 1; percent <= 100; percent++) {
            uint64_t exact = waits[(count * percent + 99) / 100 - 1];
            assert_in_range(histogram_percentile_ns(&histogram, percent), exact - exact / 15,
                            MIN(exact + exact / 15, histogram.longest_ns));
        }
        histogram_clear(&histogram);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(json_has_threads_cpus_and_worst_waits),
        SCENE_TEST(a_window_file_is_what_profctl_prints),
        SCENE_TEST(tables_name_the_culprit),
        SCENE_TEST(a_straddling_activity_is_prorated),
        SCENE_TEST(adjacent_ranges_add_up),
        cmocka_unit_test(percentiles_are_within_a_bucket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
