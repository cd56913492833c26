/* The flight recorder's memory, the pace of incidents, and their files. */
#include <unistd.h>

#include "base/fd.h"
#include "flight/pace.h"
#include "flight/watch.h"
#include "recording/reader.h"
#include "scene.h"

static unsigned admitted(struct pace *pace, unsigned from_s, unsigned to_s, uint64_t wait_ns)
{
    unsigned count = 0;
    for (unsigned second = from_s; second < to_s; second++)
        count += pace_admits(pace, SECONDS(second), wait_ns);
    return count;
}

static void a_saturated_host_backs_off(void **state G_GNUC_UNUSED)
{
    struct pace pace = {0};
    assert_int_equal(admitted(&pace, 1, 61, SECONDS(0.1)), 3);
    assert_int_equal(admitted(&pace, 61, 86400, SECONDS(0.2)), 29);
    assert_int_equal(admitted(&pace, 86400, 86420, SECONDS(1)), 1);
    assert_int_equal(admitted(&pace, 100000, 100060, SECONDS(0.1)), 3);
}

typedef struct rig {
    struct store *store;
    struct flight *flight;
    struct watch *watch;
    struct scene window;
    uint64_t window_ns, now_ns;
} rig_t;

static struct rig rig_new(uint64_t retain_bytes, uint64_t flight_bytes)
{
    const struct store_settings settings = {.retain_bytes = retain_bytes,
                                            .retain_ns = SECONDS(1e5)};
    struct rig rig = {store_open("files", &settings, NULL), flight_new(flight_bytes),
                      .now_ns = clock_ns(CLOCK_REALTIME) / NS_PER_S * NS_PER_S};
    rig.window_ns = rig.now_ns;
    rig.watch = watch_new(rig.flight, rig.store, flight_bytes / 2);
    rig.window.writer = store_begin_window(
        rig.store, &(struct rec_header){"web1", .start_ns = rig.now_ns, .hz = 49, .sched = true});
    return rig;
}

static void rig_clear(struct rig *rig)
{
    watch_free(rig->watch);
    store_close(rig->store);
    flight_free(rig->flight);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig_t, rig_clear)

/* A second with so many events, at whose end the task has been waiting since waiting_ns, if set. */
static void play_second(struct rig *rig, unsigned events, struct task_info task,
                        uint64_t waiting_ns)
{
    struct batch batch = {.digest = sched_digest_new(rig->now_ns), .trigger_wait_ns = SECONDS(0.1)};
    g_array_append_val(batch.digest->tasks, task);
    for (unsigned i = 0; i < events; i++)
        event_log_add(&batch.digest->events,
                      &(struct rec_event){rig->now_ns + i * (NS_PER_S / events), .thread = 1});
    batch.digest->end_ns = rig->now_ns += NS_PER_S;
    const struct rec_activity activity = {1, .end_ns = rig->now_ns, .state = REC_WAITING,
                                          .state_since_ns = waiting_ns};
    g_array_append_val(batch.digest->activities, activity);
    watch_digest(rig->watch, &batch,
                 (uint32_t[]){0, scene_process(&rig->window, task.pid, "app", NULL)},
                 rig->window_ns);
    sched_digest_free(batch.digest);
    store_flush(rig->store, rig->now_ns, &rig->window.health);
    watch_synced(rig->watch, false);
}

static const struct task_info app = {.pid = INT32_MAX, .tid = INT32_MAX, .priority = 139};

static struct incident_counts await_incidents(struct rig *rig, uint64_t count)
{
    for (int tries = 0;; tries++, g_usleep(5000)) {
        struct store_status status = store_status(rig->store);
        g_free(status.problem);
        if (status.incidents.saved + status.incidents.failed >= count &&
            (status.incidents.kept || status.incidents.failed))
            return status.incidents;
        assert_true(tries < 10000);
    }
}

static void count_event(void *count, const struct rec_event *event G_GNUC_UNUSED)
{
    ++*(uint64_t *)count;
}

static void assert_incident(struct rig *rig, uint64_t start_s, uint64_t end_s, uint64_t events)
{
    assert_int_equal(await_incidents(rig, 1).saved, 1);
    g_autoptr(GArray) numbers = store_find_incidents(rig->store, INT64_MIN, INT64_MAX);
    assert_int_equal(numbers->len, 1);
    auto_fd int fd = store_open_incident(rig->store, g_array_index(numbers, uint64_t, 0), false);
    g_autoptr(recording_t) recording = recording_open(fd, "incident", NULL);
    assert_int_equal(recording_header(recording)->start_ns - rig->window_ns, start_s * NS_PER_S);
    assert_int_equal(recording_end_ns(recording) - rig->window_ns, end_s * NS_PER_S);
    uint64_t count = 0;
    recording_visit(recording, &(struct rec_visitor){.event = count_event}, &count);
    assert_int_equal(count, events);
}

static void an_endless_wait_is_one_incident_and_profds_own_is_none(void **state G_GNUC_UNUSED)
{
    g_auto(rig_t) rig = rig_new(1 << 30, 1 << 20);
    for (int second = 0; second < 10; second++)
        play_second(&rig, 10, (struct task_info){.pid = getpid()}, rig.now_ns);
    for (uint64_t second = 0, since_ns = rig.now_ns; second < 100; second++)
        play_second(&rig, 10, app, since_ns);
    assert_incident(&rig, 7, 13, 60);
}

static void a_flood_shortens_an_incident_and_keeps_to_the_limit(void **state G_GNUC_UNUSED)
{
    g_auto(rig_t) rig = rig_new(1 << 30, 100000);
    for (int second = 0; second < 20; second++) {
        play_second(&rig, 7000, app, second == 10 ? rig.now_ns : 0);
        assert_in_range(flight_usage(rig.flight).bytes, 28000, 100000);
    }
    assert_incident(&rig, 10, 12, 14000);
}

static void incidents_keep_to_a_quarter_and_are_whole(void **state G_GNUC_UNUSED)
{
    assert_prints("mkdir -p files/incidents; echo >files/incidents/.web1_20270102T030000Z.rec", "",
                  NULL);
    for (int run = 0; run < 4; run++) {
        g_auto(rig_t) rig = rig_new(80 << 10, 1 << 20);
        for (int second = 0; second < 3; second++)
            play_second(&rig, 10, app, rig.now_ns);
        assert_int_equal(await_incidents(&rig, 1).saved, 1);
    }
    assert_prints("ls -A files/incidents | sed 's/.*Z[_0-9]*//' | sort | tr '\\n' ' '",
                  ".meta.json .meta.json .rec .rec ", NULL);

    g_auto(rig_t) rig = rig_new(4 << 10, 1 << 20);
    for (int second = 0; second < 3; second++)
        play_second(&rig, 10, app, rig.now_ns);
    assert_int_equal(await_incidents(&rig, 1).failed, 1);
    assert_prints("ls -A files/incidents | grep -c '^[.]' || true", "0\n", NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_saturated_host_backs_off),
        SCENE_TEST(an_endless_wait_is_one_incident_and_profds_own_is_none),
        SCENE_TEST(a_flood_shortens_an_incident_and_keeps_to_the_limit),
        SCENE_TEST(incidents_keep_to_a_quarter_and_are_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
