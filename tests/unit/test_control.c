/* The control socket between a real store and the real profctl. */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "control/client.h"
#include "control/protocol.h"
#include "control/server.h"
#include "profctl/event_spool.h"
#include "scene.h"

#define SOCKET "profd.sock"

enum {
    OLD_WINDOWS = 2 * CONTROL_FDS_MAX + 1,
    EXITED_PID = 4194400, /* above any pid_max */
};

/* Takes one sample at each sync, half way since the last, and writes it out on the loop's next
 * turn. */
struct daemon {
    sd_event *loop;
    struct store *store;
    struct flight *flight;
    struct control_server *server;
    struct scene window;
    uint64_t requested, synced;
    int64_t flushed_ns;
    GThread *thread;
    atomic_bool stalled, unhealthy, quitting;
};

static uint64_t request_sync(void *context)
{
    return ++((struct daemon *)context)->requested;
}

static json_object *status(void *context)
{
    json_object *object = json_tokener_parse(
        "{\"version\":\"1.2\",\"reasons\":[\"disk full\"],\"notes\":[\"a\\u001b\\u009b\xff\"]}");
    json_set_bool(object, "healthy", !((struct daemon *)context)->unhealthy);
    health_to_json(&(struct health){.count[HEALTH_SAMPLES_LOST_RING] = 5}, object);
    /* More than a socket's buffer takes at once. */
    g_autofree char *padding = g_strnfill(1 << 20, 'x');
    json_set_text(object, "padding", padding);
    return object;
}

static void write_sample(struct daemon *daemon, uint32_t pid, int64_t until_ns)
{
    struct scene *window = &daemon->window;
    int64_t time_ns = daemon->flushed_ns + (until_ns - daemon->flushed_ns) / 2;
    scene_samples(window, (double)time_ns / NS_PER_S, scene_process(window, pid, "app", NULL),
                  scene_stack(window, pid == EXITED_PID ? "old" : "new"), 1);
    store_flush(daemon->store, daemon->flushed_ns = until_ns, &window->health);
}

static void begin_window(struct daemon *daemon, int64_t start_ns)
{
    const struct rec_header header = {.host = "web1", .start_ns = start_ns, .hz = 49};
    daemon->flushed_ns = start_ns;
    daemon->window = (struct scene){.writer = store_begin_window(daemon->store, &header), .hz = 49};
}

static void *serve(void *data)
{
    struct daemon *daemon = data;
    while (!daemon->quitting) {
        sd_event_run(daemon->loop, 5000);
        if (daemon->synced < daemon->requested && !daemon->stalled) {
            write_sample(daemon, 1, clock_ns(CLOCK_REALTIME));
            control_server_synced(daemon->server, daemon->synced = daemon->requested);
        }
    }
    return NULL;
}

static struct daemon *start_daemon(int old_windows)
{
    struct daemon *daemon = g_new0(struct daemon, 1);
    const struct store_settings settings = {.retain_bytes = 1 << 30, .retain_ns = SECONDS(3600)};
    daemon->store = store_open("files", &settings, NULL);
    assert_non_null(daemon->store);
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    for (int age = old_windows; age > 0; age--) {
        begin_window(daemon, now_ns - age * NS_PER_S);
        write_sample(daemon, EXITED_PID, now_ns - age * NS_PER_S + 101 * NS_PER_MS);
    }
    begin_window(daemon, now_ns - NS_PER_S / 2);

    assert_true(sd_event_new(&daemon->loop) >= 0);
    daemon->flight = flight_new(1 << 30);
    const struct control_hooks hooks = {request_sync, status, .flight = daemon->flight,
                                        .context = daemon};
    daemon->server = control_server_new(daemon->loop, SOCKET, daemon->store, &hooks, NULL);
    assert_non_null(daemon->server);
    daemon->thread = g_thread_new("daemon", serve, daemon);
    return daemon;
}

static void stop_daemon(struct daemon *daemon)
{
    daemon->quitting = true;
    g_thread_join(daemon->thread);
    control_server_free(daemon->server);
    flight_free(daemon->flight);
    store_close(daemon->store);
    sd_event_unref(daemon->loop);
    g_free(daemon);
}

static int open_socket(bool listening)
{
    const struct sockaddr_un address = {AF_UNIX, SOCKET};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listening)
        assert_false(bind(fd, (const void *)&address, sizeof(address)) || listen(fd, 1));
    else
        assert_false(connect(fd, (const void *)&address, sizeof(address)));
    return fd;
}

static int connect_and_send(const char *bytes)
{
    int fd = open_socket(false);
    send(fd, bytes, strlen(bytes), MSG_NOSIGNAL);
    return fd;
}

static void assert_answered(const char *request, const char *part_of_reply)
{
    auto_fd int fd = connect_and_send(request);
    char reply[256] = "";
    assert_true(recv(fd, reply, sizeof(reply) - 1, 0) > 0);
    assert_contains(reply, part_of_reply);
}

static void reports_see_every_window_up_to_now(void **state G_GNUC_UNUSED)
{
    struct daemon *daemon = start_daemon(OLD_WINDOWS);
    assert_prints("profctl snapshot", "app;new 1\napp;old 17\n", "covered");
    assert_prints("profctl snapshot --pid 4194400", "app;old 17\n", NULL);
    assert_prints("profctl snapshot --pid $$", "", "has no samples");
    assert_refused("profctl snapshot --pid 4194401", 1, "no such pid 4194401");
    assert_prints("profctl snapshot --at 2020-01-01", "", "no data in that range");
    assert_prints("profctl sched", "", "the scheduler was not traced");
    stop_daemon(daemon);
    assert_false(g_file_test(SOCKET, G_FILE_TEST_EXISTS));
}

static void duration_waits_or_is_cut_short(void **state G_GNUC_UNUSED)
{
    struct daemon *daemon = start_daemon(1);
    assert_prints("profctl snapshot --duration 900ms", "app;new 1\n", "(900 ms)");
    assert_prints("timeout --preserve-status -s INT 1 profctl snapshot --duration 1h",
                  "app;new 1\n", NULL);
    assert_refused("profctl snapshot --duration 1h --pid 4194400", 1, "it is not running");
    assert_refused("profctl snapshot --duration 1h -o missing/out", 1, "cannot write");
    stop_daemon(daemon);
}

static void status_is_rendered_and_sets_the_exit_code(void **state G_GNUC_UNUSED)
{
    struct daemon *daemon = start_daemon(0);
    g_autoptr(json_object) json = scene_run_json("profctl --socket " SOCKET " status --json");
    assert_json_int(json, "/samples/lost", 5);
    assert_json_text(json, "/notes/0", "a?\?\ufffd");
    daemon->unhealthy = true;
    g_auto(outcome_t) outcome = scene_run("profctl status");
    assert_int_equal(outcome.code, 3);
    assert_printable(outcome.out);
    assert_contains(outcome.out, "UNHEALTHY\n because   disk full\n");
    assert_contains(outcome.out, "ring full: 5\n");
    stop_daemon(daemon);
}

static void bad_clients_hold_up_nobody(void **state G_GNUC_UNUSED)
{
    static const char *const habits[] = {"", "{\"comm",
                                         "{\"protocol\":1,\"command\":\"status\"}\n"};
    struct daemon *daemon = start_daemon(1);
    int fds[300];
    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
        fds[i] = connect_and_send(habits[i % 50 ? i % 2 : 2]);
    close(connect_and_send(habits[2]));
    assert_prints("profctl snapshot --pid 4194400", "app;old 1\n", NULL);

    g_autofree char *oversized = g_strnfill(100000, '[');
    assert_answered(oversized, "too long");
    assert_answered("\xff\n", "a JSON object");
    assert_answered("[1]\n", "a JSON object");
    assert_answered("{\"command\":\"sync\"}\n", "another protocol");
    assert_answered("{\"protocol\":1,\"command\":7}\n", "does not know");
    assert_answered("{\"protocol\":1,\"command\":\"running\",\"id\":-1}\n", "not a pid");
    assert_prints("for i in $(seq 80); do profctl snapshot -p 4194400 & done | uniq", "app;old 1\n",
                  NULL);
    stop_daemon(daemon);
    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
        close(fds[i]);
}

static void events_come_whole_in_small_replies(void **state G_GNUC_UNUSED)
{
    enum {
        BATCHES = 50,
        BATCH_BYTES = 50000
    };
    struct daemon *daemon = start_daemon(0);
    for (uint64_t i = 0; i < BATCHES; i++) {
        struct event_batch *batch = g_malloc0(BATCH_BYTES);
        *batch = (struct event_batch){.start_ns = i, .end_ns = i + 1};
        batch->times_bytes = BATCH_BYTES - sizeof(*batch);
        g_autoptr(GBytes) bytes = g_bytes_new_take(batch, BATCH_BYTES);
        flight_add(daemon->flight, bytes);
    }
    g_auto(control_fds_t) fds = {0};
    json_object_put(control_call(SOCKET, control_request_new("events"), &fds, NULL));
    assert_in_range(lseek(fds.fd[0], 0, SEEK_END), BATCH_BYTES, 4 * BATCH_BYTES);

    struct event_spool *spool = event_spool_new(SOCKET, 0, NULL);
    assert_true(event_spool_pull(spool, NULL));
    g_autoptr(GPtrArray) pulled = event_spool_batches(spool, NULL);
    assert_int_equal(pulled->len, BATCHES);
    for (uint64_t i = 0; i < BATCHES; i++)
        assert_int_equal(event_batch_of(pulled->pdata[i])->start_ns, i);
    event_spool_free(spool);
    stop_daemon(daemon);
}

/* Both at once, since each takes seconds. */
static void a_stalled_or_stopped_daemon_times_out(void **state G_GNUC_UNUSED)
{
    auto_fd int stopped = open_socket(true);
    assert_false(rename(SOCKET, "stopped.sock"));
    struct daemon *daemon = start_daemon(1);
    daemon->stalled = true;
    g_auto(outcome_t) outcome =
        scene_run("profctl snapshot & profctl status --socket stopped.sock; echo $?");
    assert_string_equal(outcome.out, "app;old 1\n1\n");
    assert_contains(outcome.err, "profd is behind");
    assert_contains(outcome.err, "timed out after 5 s waiting for profd at stopped.sock");
    stop_daemon(daemon);
}

static void assert_not_served(sd_event *loop, const char *path, const char *part_of_error)
{
    g_autoptr(GError) error = NULL;
    assert_null(control_server_new(loop, path, NULL, &(struct control_hooks){0}, &error));
    assert_contains(error->message, part_of_error);
}

static void only_a_stale_socket_is_replaced(void **state G_GNUC_UNUSED)
{
    sd_event *loop = NULL;
    assert_true(sd_event_new(&loop) >= 0);
    assert_refused("profctl status", 1, "profd is not running at " SOCKET);
    close(open_socket(true));
    assert_refused("profctl top", 1, "profd is not running at " SOCKET);

    struct daemon *daemon = start_daemon(1);
    assert_not_served(loop, SOCKET, "in use");
    assert_prints("profctl snapshot --pid 4194400", "app;old 1\n", NULL);
    assert_true(g_file_set_contents(SOCKET, "data", -1, NULL));
    stop_daemon(daemon);
    assert_not_served(loop, SOCKET, "not a socket");
    assert_prints("cat " SOCKET, "data", NULL);

    g_autofree char *too_long = g_strnfill(108, 'x');
    assert_not_served(loop, too_long, "at most 107 bytes");
    assert_not_served(loop, SOCKET "/below", "cannot create its directory");

    mode_t mask = umask(077);
    struct control_server *server =
        control_server_new(loop, "run/s", NULL, &(struct control_hooks){0}, NULL);
    umask(mask);
    assert_prints("stat -c %a run run/s", "755\n660\n", NULL);
    assert_refused("chmod 0 run/s; " WITHOUT_PRIVILEGE "profctl status --socket run/s", 1,
                   "no permission to use run/s: run as root, or join the group profd");
    control_server_free(server);
    sd_event_unref(loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(reports_see_every_window_up_to_now),
        SCENE_TEST(duration_waits_or_is_cut_short),
        SCENE_TEST(status_is_rendered_and_sets_the_exit_code),
        SCENE_TEST(bad_clients_hold_up_nobody),
        SCENE_TEST(events_come_whole_in_small_replies),
        SCENE_TEST(a_stalled_or_stopped_daemon_times_out),
        SCENE_TEST(only_a_stale_socket_is_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
