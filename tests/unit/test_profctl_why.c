#include <unistd.h>

#include "analysis/why.h"
#include "scene.h"

#define TEST(name) static void name(G_GNUC_UNUSED void **state)
#define MS(ms) ((uint64_t)(ms)*NS_PER_MS)
#define CONDITION ";pthread_cond_wait;k:futex_wait;k:schedule"
#define MUTEX ";pthread_mutex_lock;k:futex_wait;k:schedule"

static uint32_t add_thread(struct scene *scene, uint32_t pid, uint32_t tid, const char *name)
{
    const struct rec_thread thread = {.pid = pid, .tid = tid, .process_name = "api", .name = name};
    return rec_writer_thread(scene->writer, &thread);
}

/* In each of these seconds it runs, waits behind the holder, and is briefly blocked for the rest.
 */
static void work(struct scene *scene, uint32_t thread, int from_s, int to_s, uint64_t run_ns,
                 struct rec_holder holder, const char *frames)
{
    for (int second = from_s; second < to_s; second++) {
        const struct rec_activity activity = {
            .thread = thread,
            .start_ns = SECONDS(second),
            .end_ns = SECONDS(second + 1),
            .run_ns = run_ns,
            .wait_ns = holder.ns,
            .blocked_ns = NS_PER_S - run_ns - holder.ns,
            .switches = 100,
            .holders = &holder,
            .holder_count = !!holder.ns,
            .quota_us = holder.kind == REC_HOLDER_QUOTA ? 20000 : 0,
            .quota_period_us = 100000,
            .state = REC_RUNNING,
            .state_since_ns = SECONDS(second + 0.5),
        };
        rec_writer_activity(scene->writer, &activity);
        uint64_t start_ns = SECONDS(second + 0.25);
        rec_writer_block(scene->writer,
                         &(struct rec_block){.thread = thread,
                                             .stack = scene_stack(scene, frames),
                                             .start_ns = start_ns,
                                             .from_ns = start_ns,
                                             .end_ns = start_ns + 1000,
                                             .weight_ns = MAX(activity.blocked_ns, MS(1))});
    }
}

/* Blocked from since_s, which may be 0 for unknown, through all of from_s to to_s. */
static void stay(struct scene *scene, uint32_t thread, int since_s, int from_s, int to_s,
                 const char *frames)
{
    rec_writer_activity(scene->writer, &(struct rec_activity){.thread = thread,
                                                              .start_ns = SECONDS(from_s),
                                                              .end_ns = SECONDS(to_s),
                                                              .blocked_ns = SECONDS(to_s - from_s),
                                                              .state = REC_SLEEPING,
                                                              .state_since_ns = SECONDS(since_s)});
    rec_writer_block(scene->writer, &(struct rec_block){.thread = thread,
                                                        .stack = scene_stack(scene, frames),
                                                        .ongoing = true,
                                                        .start_ns = SECONDS(since_s),
                                                        .from_ns = SECONDS(from_s),
                                                        .end_ns = SECONDS(to_s)});
}

static struct scene begin_with_pool(const char *path, int from_s, int to_s)
{
    struct scene scene = scene_begin(path, from_s, 49);
    for (uint32_t tid = 100; tid < 150; tid++)
        stay(&scene, add_thread(&scene, 7, tid, "pool"), 0, from_s, to_s, "pool_main" CONDITION);
    return scene;
}

static void assert_summary(const char *options, const char *summary)
{
    g_autofree char *command = g_strconcat("profctl why --from . --json ", options, NULL);
    g_autoptr(json_object) report = scene_run_json(command);
    assert_json_text(report, "/summary", summary);
}

static const struct rec_holder nobody;

TEST(a_neighbour_is_named_with_what_it_ran_at_the_time)
{
    struct scene scene = begin_with_pool("a.rec", 10, 20);
    uint32_t api = add_thread(&scene, 7, 7, "api"),
             backup = scene_process(&scene, 812, "backup", NULL);
    work(&scene, api, 10, 17, MS(100), nobody, "main;k:ep_poll");
    work(&scene, api, 17, 20, MS(100), (struct rec_holder){REC_HOLDER_THREAD, backup, MS(700)},
         "main;k:ep_poll");
    scene_samples(&scene, 12, backup, scene_stack(&scene, "main;scan"), 300);
    scene_samples(&scene, 18, backup, scene_stack(&scene, "main;deflate"), 30);
    scene_end(&scene, 20);
    assert_summary(
        "--pid 7",
        "api waited 2.1 s of 10 s for a CPU, 100% of that behind backup (pid 812) in deflate.");
}

TEST(a_quota_is_no_part_of_waiting)
{
    struct scene scene = begin_with_pool("a.rec", 10, 13);
    work(&scene, add_thread(&scene, 7, 7, "api"), 10, 13, MS(200),
         (struct rec_holder){REC_HOLDER_QUOTA, 0, MS(800)}, "main");
    scene_end(&scene, 13);
    assert_summary("", "api spent 2.4 s of 3 s throttled by its CPU quota of 20 ms every 100 ms.");
    g_autoptr(json_object) report = scene_run_json("profctl why --from . --json");
    assert_json_int(report, "/waiting_ns", 0);
    assert_json_int(report, "/throttled_ns", MS(2400));
    g_autoptr(json_object) sched = scene_run_json("profctl sched --from . --json");
    assert_json_int(sched, "/threads/0/throttled_ns", MS(2400));
}

TEST(many_culprits_are_grouped_by_unit_and_told_apart)
{
    const struct rec_cgroup own = {.unit = "api.service"}, other = {.unit = "build.service"};
    struct scene scene = scene_begin("a.rec", 10, 49);
    uint32_t api = scene_process(&scene, 7, "api", &own);
    for (int i = 0; i < 9; i++) {
        uint32_t holder = i < 6   ? scene_process(&scene, 20 + i, i ? "cc1" : "make", &other)
                          : i < 8 ? scene_process(&scene, 8, "helper", &own)
                                  : api;
        work(&scene, api, 10 + i, 11 + i, MS(100),
             (struct rec_holder){REC_HOLDER_THREAD, holder, MS(500 + i)}, "main");
    }
    scene_end(&scene, 19);
    g_autoptr(json_object) report = scene_run_json("profctl why --from . --json --pid 7");
    assert_json_text(report, "/culprits/0/text", "6 processes of build.service, such as cc1");
    assert_json_int(report, "/culprits/0/ns", MS(3015));
    assert_json_text(report, "/culprits/1/text", "helper (pid 8) of its own service");
    assert_json_text(report, "/culprits/2/kind", "own_threads");
}

TEST(the_main_culprit_does_not_vanish_in_a_crowd)
{
    static const struct {
        const char *unit;
        enum rec_holder_kind crowd;
        const char *first, *second;
    } cases[] = {
        {"api.service", REC_HOLDER_CGROUP, "hog (pid 8) of its own service",
         "further processes of its own service, such as hog"},
        {"api.service", REC_HOLDER_NAMESAKES, "hog (pid 8) of its own service",
         "many hog processes of its own service"},
        {"build.service", REC_HOLDER_CGROUP, "hog (pid 8) of build.service",
         "many processes of build.service, such as hog"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct scene scene = scene_begin("a.rec", 10, 49);
        uint32_t api = scene_process(&scene, 7, "api", &(struct rec_cgroup){.unit = "api.service"});
        uint32_t hog = scene_process(&scene, 8, "hog", &(struct rec_cgroup){.unit = cases[i].unit});
        work(&scene, api, 10, 11, MS(100), (struct rec_holder){REC_HOLDER_THREAD, hog, MS(700)},
             "main");
        work(&scene, api, 11, 12, MS(100), (struct rec_holder){cases[i].crowd, hog, MS(5)}, "main");
        scene_end(&scene, 12);
        g_autoptr(json_object) report = scene_run_json("profctl why --from . --json --pid 7");
        assert_json_text(report, "/culprits/0/text", cases[i].first);
        assert_json_int(report, "/culprits/0/ns", MS(700));
        assert_json_text(report, "/culprits/1/text", cases[i].second);
        unlink("a.rec");
    }
}

TEST(a_thread_that_stopped_working_is_found_by_its_history)
{
    struct scene scene = begin_with_pool("a.rec", 10, 100);
    uint32_t worker = add_thread(&scene, 7, 8, "worker");
    work(&scene, worker, 10, 50, MS(300), nobody, "serve;k:ep_poll");
    stay(&scene, worker, 50, 50, 100, "serve;borrow" CONDITION);
    scene_end(&scene, 100);
    scene = begin_with_pool("b.rec", 100, 160);
    stay(&scene, add_thread(&scene, 7, 8, "worker"), 50, 100, 160, "serve;borrow" CONDITION);
    scene_end(&scene, 160);

    const char *summary =
        "thread worker (tid 8) of api has been waiting for another thread in pthread_cond_wait for "
        "1.83 min, since 03:00:50.000; it was working until then.";
    assert_summary("", summary);
    assert_summary("--since 2027-01-02T03:02:00Z", summary);
    g_auto(outcome_t) outcome = scene_run("profctl why --from . --at 2027-01-02T03:01:20Z");
    assert_contains(outcome.out, "In the 40 s before: api ran for 12 s of 40 s.");
    assert_contains(outcome.out, "BEFORE");
}

TEST(a_pool_whose_work_has_ended_is_idle)
{
    struct scene scene = scene_begin("a.rec", 10, 49);
    for (uint32_t tid = 7; tid < 11; tid++) {
        work(&scene, add_thread(&scene, 7, tid, "pool"), 10, 14, MS(10), nobody, "take" CONDITION);
        stay(&scene, add_thread(&scene, 7, tid, "pool"), 14, 14, 70, "take" CONDITION);
    }
    scene_end(&scene, 70);
    g_autoptr(json_object) report = scene_run_json("profctl why --from . --json");
    assert_json_text(report, "/cause", "idle");
}

TEST(waiting_for_the_first_request_is_no_stall)
{
    struct scene scene = scene_begin("a.rec", 10, 49);
    uint32_t api = add_thread(&scene, 7, 7, "api");
    rec_writer_activity(scene.writer, &(struct rec_activity){.thread = api,
                                                             .start_ns = MS(10990),
                                                             .end_ns = SECONDS(11),
                                                             .run_ns = MS(10)});
    stay(&scene, api, 11, 11, 30, "main;k:pipe_read");
    work(&scene, api, 30, 40, MS(900), nobody, "main;k:ep_poll");
    scene_end(&scene, 40);
    assert_summary("", "api ran for 9.01 s of 29 s.");
}

TEST(a_lock_leads_to_what_kept_its_holder_from_a_cpu)
{
    struct scene scene = begin_with_pool("a.rec", 10, 11);
    uint32_t needer = add_thread(&scene, 7, 7, "api"), holder = add_thread(&scene, 7, 9, "holder");
    const struct rec_holder hog = {REC_HOLDER_THREAD, scene_process(&scene, 30, "hog", NULL),
                                   MS(700)};
    rec_writer_activity(scene.writer, &(struct rec_activity){.thread = needer,
                                                             .start_ns = SECONDS(10),
                                                             .end_ns = SECONDS(11),
                                                             .run_ns = MS(200),
                                                             .blocked_ns = MS(800)});
    rec_writer_block(scene.writer,
                     &(struct rec_block){.thread = needer,
                                         .stack = scene_stack(&scene, "main;save" MUTEX),
                                         .start_ns = MS(10100),
                                         .from_ns = MS(10100),
                                         .end_ns = MS(10900),
                                         .waker = REC_WAKER_THREAD,
                                         .waker_thread = holder,
                                         .waker_stack = scene_stack(&scene, "flush;unlock")});
    rec_writer_wait(scene.writer, &(struct rec_wait){holder, 0, MS(10150), MS(10850), &hog, 1});
    scene_end(&scene, 11);
    assert_summary("--pid 7",
                   "api spent 800 ms of 1 s blocked on a lock in save, until woken by thread "
                   "holder (tid 9), which was waiting for a CPU behind hog (pid 30).");
    assert_prints(
        "profctl snapshot --from . --tid 7 --kind wakeup",
        "api;main;save;pthread_mutex_lock;futex_wait_[k];schedule_[k];--;unlock;flush;api 800000\n",
        NULL);
    /* The block's own times count, and not an even share of its second. */
    assert_prints("profctl snapshot --from . --tid 7 --kind offcpu --since 2027-01-02T03:00:10.9Z",
                  "", NULL);
}

static void block(struct scene *scene, uint32_t thread, int from_ms, int to_ms, const char *frames,
                  uint32_t waker)
{
    rec_writer_block(scene->writer,
                     &(struct rec_block){.thread = thread,
                                         .stack = scene_stack(scene, frames),
                                         .start_ns = MS(from_ms),
                                         .from_ns = MS(from_ms),
                                         .end_ns = MS(to_ms),
                                         .waker = waker ? REC_WAKER_THREAD : REC_WAKER_TIMER,
                                         .waker_thread = waker});
}

/* Three clients, short of CPU, wait 938 ms for a server that runs or is blocked there. */
static void record_clients(const char *server_frames, bool server_runs, int queued_ms)
{
    struct scene scene = scene_begin("a.rec", 10, 49);
    uint32_t server = scene_process(&scene, 30, "server", NULL);
    if (server_runs)
        scene_samples(&scene, 11.2, server, scene_stack(&scene, server_frames), 40);
    else
        block(&scene, server, 11000, 11937, server_frames, 0);
    const struct rec_holder holder = {REC_HOLDER_THREAD, server, MS(queued_ms)};
    for (uint32_t pid = 7; pid < 10; pid++) {
        uint32_t client = scene_process(&scene, pid, "client", NULL);
        work(&scene, client, 10, 11, MS(50), holder, "ask;k:tcp_recvmsg");
        rec_writer_activity(scene.writer, &(struct rec_activity){.thread = client,
                                                                 .start_ns = SECONDS(11),
                                                                 .end_ns = SECONDS(12),
                                                                 .run_ns = MS(62),
                                                                 .blocked_ns = MS(938),
                                                                 .switches = 1000});
        block(&scene, client, 11000, 11938, "ask;k:tcp_recvmsg", server);
    }
    scene_end(&scene, 12);
}

TEST(a_stall_on_a_busy_server_comes_before_lesser_waits_for_a_cpu)
{
    record_clients("main;list_keys", true, 115);
    assert_summary("--comm client",
                   "3 threads of client spent 2.81 s of 6 s waiting for input in ask, until woken "
                   "by server (pid 30), which was running in list_keys. It also waited 345 ms for "
                   "a CPU, 100% of that behind server (pid 30).");
    record_clients("main;save" MUTEX, false, 115);
    g_autoptr(json_object) report = scene_run_json("profctl why --from . --json --comm client");
    assert_json_text(report, "/cause", "blocked");
}

TEST(a_stall_on_a_busy_server_follows_greater_waits_for_a_cpu)
{
    record_clients("main;list_keys;", true, 950);
    assert_summary("--comm client",
                   "3 threads of client waited 2.85 s of 6 s for a CPU, 100% of that behind server "
                   "(pid 30). Also, 3 threads of client spent 2.81 s of 6 s waiting for input in "
                   "ask, until woken by server (pid 30), which was running in list_keys.");
}

TEST(a_lull_in_a_pools_input_is_no_stall)
{
    record_clients("main;k:ep_poll", false, 115);
    assert_summary("--comm client", "3 threads of client waited 345 ms of 6 s for a CPU, 100% of "
                                    "that behind server (pid 30).");
}

TEST(a_place_goes_by_its_nearest_named_frame)
{
    static const char *const places[][2] = {
        {"main;LockAcquire;;ProcSleep;k:ep_poll", "in LockAcquire for"},
        {"main;;;ProcSleep;k:ep_poll", "in ProcSleep for"},
        {"_start;__libc_start_main;" MUTEX, "in pthread_mutex_lock for"},
        {"_start;__libc_start_main;;k:sys_flock", "in [app+0x"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        struct scene scene = scene_begin("a.rec", 10, 49);
        stay(&scene, add_thread(&scene, 7, 7, "api"), 10, 10, 12, places[i][0]);
        scene_end(&scene, 12);
        g_autoptr(json_object) report = scene_run_json("profctl why --from . --json");
        assert_contains(json_object_get_string(json_at(report, "/summary")), places[i][1]);
    }
    struct scene scene = scene_begin("a.rec", 10, 49);
    uint32_t api = add_thread(&scene, 7, 7, "api");
    work(&scene, api, 10, 11, MS(900), nobody, "main;k:ep_poll");
    scene_samples(&scene, 10, api, scene_stack(&scene, "main;parse;"), 40);
    scene_end(&scene, 11);
    assert_summary("", "api ran for 900 ms of 1 s, most often in parse.");
}

/* Ten threads queue for a lock. Its holder spends half a second in this state, if any is known. */
static void record_convoy(enum rec_state state, uint64_t run_ns)
{
    struct scene scene = begin_with_pool("a.rec", 10, 11);
    const struct rec_holder hog = {REC_HOLDER_THREAD, scene_process(&scene, 30, "hog", NULL),
                                   MS(100)};
    uint32_t in_front = add_thread(&scene, 7, 9, "holder");
    work(&scene, in_front, 10, 11, MS(1), nobody, "main;k:ep_poll");
    if (state == REC_WAITING)
        rec_writer_wait(scene.writer,
                        &(struct rec_wait){in_front, 0, MS(10100), MS(10600), &hog, 1});
    if (state == REC_SLEEPING)
        block(&scene, in_front, 10100, 10600, "refresh;k:do_nanosleep", 0);
    for (int i = 0; i < 10; i++) {
        uint32_t thread = add_thread(&scene, 7, 10 + i, "request");
        rec_writer_activity(scene.writer, &(struct rec_activity){.thread = thread,
                                                                 .start_ns = SECONDS(10),
                                                                 .end_ns = MS(10610 + i),
                                                                 .run_ns = run_ns,
                                                                 .wait_ns = hog.ns,
                                                                 .blocked_ns = MS(500 + i),
                                                                 .holders = &hog,
                                                                 .holder_count = 1});
        block(&scene, thread, 10101, 10601 + i, "lookup" MUTEX, in_front);
        in_front = thread;
    }
    scene_end(&scene, 11);
}

TEST(a_queue_for_a_lock_leads_to_its_slowest_holder)
{
    record_convoy(REC_SLEEPING, MS(10));
    assert_summary("--pid 7",
                   "10 threads of api spent 5.04 s of 6.14 s blocked on a lock in lookup, in a "
                   "queue behind thread holder (tid 9), which was asleep in refresh. It also "
                   "waited 1 s for a CPU, 100% of that behind hog (pid 30).");
}

TEST(a_hog_comes_before_the_lock_whose_holders_it_starves)
{
    record_convoy(REC_WAITING, MS(10));
    assert_summary("--pid 7",
                   "10 threads of api waited 1 s of 6.14 s for a CPU, 100% of that behind hog (pid "
                   "30). Also, 10 threads of api spent 5.04 s of 6.14 s blocked on a lock in "
                   "lookup, in a queue behind thread holder (tid 9), which was waiting for a CPU "
                   "behind hog (pid 30).");
    record_convoy(REC_UNKNOWN, MS(10));
    g_autoptr(json_object) report = scene_run_json("profctl why --from . --json --pid 7");
    assert_json_text(report, "/cause", "blocked");
}

TEST(an_untraced_holder_is_starved_if_its_whole_program_is)
{
    record_convoy(REC_UNKNOWN, MS(2));
    g_autoptr(json_object) report = scene_run_json("profctl why --from . --json --pid 7");
    assert_json_text(report, "/cause", "cpu");
}

TEST(idle_backends_bury_nothing_even_without_stacks)
{
    const struct rec_cgroup own = {.path = "/db.service", .unit = "db.service"};
    struct scene scene = scene_begin("a.rec", 10, 49);
    const struct rec_holder hog = {REC_HOLDER_THREAD, scene_process(&scene, 5, "hog", NULL), MS(4)};
    for (uint32_t pid = 100; pid < 400; pid++) {
        uint32_t backend = scene_process(&scene, pid, "db", &own);
        struct rec_holder holder = hog;
        holder.thread = pid % 3 || pid == 100 ? hog.thread : backend - 1;
        if (pid % 5)
            work(&scene, backend, 10, 11, MS(1), holder, "serve;k:ep_poll");
        else
            rec_writer_activity(scene.writer, &(struct rec_activity){.thread = backend,
                                                                     .start_ns = SECONDS(10),
                                                                     .end_ns = SECONDS(11),
                                                                     .run_ns = MS(5),
                                                                     .blocked_ns = MS(995)});
    }
    scene_end(&scene, 11);
    assert_summary("--cgroup /db.service", "300 threads of db ran for 540 ms and waited 960 ms for "
                                           "a CPU, 67% of that behind hog (pid 5).");
    g_autoptr(json_object) report = scene_run_json("profctl why --from . --json --comm db");
    assert_json_int(report, "/idle_ns", json_object_get_int64(json_at(report, "/blocked_ns")));
}

TEST(the_hottest_function_does_not_depend_on_the_order_of_stacks)
{
    for (int backwards = 0; backwards < 2; backwards++) {
        struct scene scene = scene_begin("a.rec", 10, 49);
        uint32_t api = add_thread(&scene, 7, 7, "api");
        work(&scene, api, 10, 11, MS(900), nobody, "main;k:ep_poll");
        for (int step = 0; step < 40; step++) {
            int i = backwards ? 39 - step : step;
            g_autofree char *frames = g_strdup_printf(i < 20 ? "main;f%d" : "f%d;copy", i);
            scene_samples(&scene, 10, api, scene_stack(&scene, frames), i < 20 ? 2 : 1);
        }
        scene_end(&scene, 11);
        g_autoptr(json_object) report = scene_run_json("profctl why --from . --json");
        assert_json_text(report, "/stack", "f20;copy");
    }
}

TEST(stacks_gives_each_state_and_the_age_of_an_old_stack)
{
    struct scene scene = scene_begin("a.rec", 10, 49);
    work(&scene, add_thread(&scene, 7, 7, "api"), 10, 12, MS(900), nobody, "main;nap");
    stay(&scene, add_thread(&scene, 7, 8, "a\033b"), 5, 10, 12, "take;k:schedule");
    stay(&scene, add_thread(&scene, 7, 9, "old"), 0, 10, 12, "take;k:schedule");
    scene_end(&scene, 12);
    assert_prints(
        "profctl stacks --from .",
        "api (pid 7, tid 7): running for 500 ms, since 2027-01-02 03:00:11.500; its stack is from "
        "750 ms earlier\n    nap\n    main\n\n"
        "a?b (pid 7, tid 8): sleeping for 7 s, since 2027-01-02 03:00:05.000\n"
        "old (pid 7, tid 9): sleeping since before profd could see\n    schedule_[k]\n    take\n",
        NULL);
}

TEST(names_stay_text)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct scene scene = scene_begin("a.rec", 10, 49);
    for (uint32_t pid = 1; pid < 40; pid++) {
        g_autofree char *name = scene_hostile_name(random),
                        *frames = g_strconcat(name, MUTEX, NULL);
        uint32_t thread = scene_process(&scene, pid, name, NULL);
        work(&scene, thread, 10, 11, MS(1),
             (struct rec_holder){REC_HOLDER_THREAD, MAX(thread - 1, 1), MS(500)}, frames);
        stay(&scene, thread, 11, 11, 13, frames);
    }
    scene_end(&scene, 13);
    g_auto(outcome_t) outcome = scene_run("profctl why --from . -n 0 && profctl stacks --from .");
    assert_int_equal(outcome.code, 0);
    assert_printable(outcome.out);
    json_object_put(scene_run_json("profctl why --from . --json"));
}

TEST(memory_does_not_grow_with_the_range)
{
    g_autoptr(why_t) why = why_new();
    uint32_t pid = 1;
    for (int window = 10; window < 40; window++) {
        struct scene scene = scene_begin("a.rec", window, 49);
        for (int i = 0; i < 300; i++, pid += 2) {
            g_autofree char *name = g_strdup_printf("job%u", pid);
            const struct rec_holder holder = {REC_HOLDER_THREAD,
                                              scene_process(&scene, pid + 1, name, NULL), MS(1)};
            work(&scene, scene_process(&scene, pid, name, NULL), window, window + 1, MS(1), holder,
                 name);
        }
        int fd = dup(scene.fd);
        scene_end(&scene, window + 1);
        g_autoptr(recording_t) recording = recording_open(fd, "a.rec", NULL);
        struct view view = view_of(recording, RANGE_ALL);
        why_add(why, &view);
        close(fd);
    }
    assert_in_range(g_hash_table_size(why->threads_by_id), 300, 600);
    assert_in_range(g_hash_table_size(why->places_by_key), 1, 3000);
    assert_in_range(g_hash_table_size(why->culprits_by_key), 1, 4000);
    why_finish(why, NULL, false);
    uint64_t charged_ns = 0;
    for (unsigned i = 0; i < why->culprits->len; i++)
        charged_ns += ((struct why_culprit *)why->culprits->pdata[i])->ns;
    assert_int_equal(why->threads, 9000);
    assert_int_equal(charged_ns, MS(9000));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(a_neighbour_is_named_with_what_it_ran_at_the_time),
        SCENE_TEST(a_quota_is_no_part_of_waiting),
        SCENE_TEST(many_culprits_are_grouped_by_unit_and_told_apart),
        SCENE_TEST(the_main_culprit_does_not_vanish_in_a_crowd),
        SCENE_TEST(a_thread_that_stopped_working_is_found_by_its_history),
        SCENE_TEST(a_pool_whose_work_has_ended_is_idle),
        SCENE_TEST(waiting_for_the_first_request_is_no_stall),
        SCENE_TEST(a_lock_leads_to_what_kept_its_holder_from_a_cpu),
        SCENE_TEST(a_stall_on_a_busy_server_comes_before_lesser_waits_for_a_cpu),
        SCENE_TEST(a_stall_on_a_busy_server_follows_greater_waits_for_a_cpu),
        SCENE_TEST(a_lull_in_a_pools_input_is_no_stall),
        SCENE_TEST(a_place_goes_by_its_nearest_named_frame),
        SCENE_TEST(a_queue_for_a_lock_leads_to_its_slowest_holder),
        SCENE_TEST(a_hog_comes_before_the_lock_whose_holders_it_starves),
        SCENE_TEST(an_untraced_holder_is_starved_if_its_whole_program_is),
        SCENE_TEST(idle_backends_bury_nothing_even_without_stacks),
        SCENE_TEST(the_hottest_function_does_not_depend_on_the_order_of_stacks),
        SCENE_TEST(stacks_gives_each_state_and_the_age_of_an_old_stack),
        SCENE_TEST(names_stay_text),
        SCENE_TEST(memory_does_not_grow_with_the_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
