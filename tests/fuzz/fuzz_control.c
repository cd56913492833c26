/* Requests, through the real socket server and store. Each gets one line of JSON, or a hang-up. */
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "control/protocol.h"
#include "control/server.h"
#include "target.h"

#define SOCKET "profd.sock"

struct plan {
    uint8_t first_piece, hangs_up;
};

static uint64_t request_sync(void *context G_GNUC_UNUSED)
{
    return 0;
}

static json_object *status(void *context G_GNUC_UNUSED)
{
    return json_object_new_object();
}

static bool set_extra_rate(void *context G_GNUC_UNUSED, uint32_t hz, GError **error G_GNUC_UNUSED)
{
    g_assert_cmpuint(hz, <=, CONTROL_HZ_MAX);
    return true;
}

static void allow_jvm_attach(void *context G_GNUC_UNUSED, pid_t pid, uint64_t duration_ns)
{
    g_assert_true(pid > 0 && duration_ns <= INT64_MAX);
}

static sd_event *loop;
static bool threads_idle;

static void *do_nothing(void *data)
{
    return data;
}

/* These two replace GLib's, so that what an input reaches does not depend on other threads. */
GThread *g_thread_new(const char *name, GThreadFunc func, void *data)
{
    return g_thread_try_new(name, threads_idle ? do_nothing : func, data, NULL);
}

gboolean g_thread_pool_push(GThreadPool *pool, void *data, GError **error G_GNUC_UNUSED)
{
    pool->func(data, pool->user_data);
    return true;
}

static struct store *store_with_windows(void)
{
    const struct store_settings settings = {.retain_bytes = 1 << 30, .retain_ns = INT64_MAX};
    struct store *store = store_open("files", &settings, NULL);
    for (uint64_t second = 1; second <= CONTROL_FDS_MAX + 2; second++) {
        store_begin_window(store, &(struct rec_header){.start_ns = second * NS_PER_S, .hz = 49});
        store_flush(store, (second + 1) * NS_PER_S, &(struct health){0});
    }
    store_close(store);
    threads_idle = true;
    return store_open("files", &settings, NULL);
}

void target_prepare(void)
{
    static struct control_hooks hooks = {request_sync, status, .set_extra_rate = set_extra_rate,
                                         .allow_jvm_attach = allow_jvm_attach};
    hooks.flight = flight_new(1 << 20);
    struct event_log log;
    event_log_init(&log);
    g_autoptr(GBytes) batch =
        event_batch_new(0, (struct rec_traced){1, 9}, &log, &(uint32_t){0}, 0);
    event_log_clear(&log);
    flight_add(hooks.flight, batch);

    g_assert_cmpint(sd_event_new(&loop), >=, 0);
    g_assert_nonnull(control_server_new(loop, SOCKET, store_with_windows(), &hooks, NULL));
}

static void serve(void)
{
    while (sd_event_run(loop, 0) > 0)
        continue;
}

static void check_reply(int client, struct bytes request)
{
    char reply[4096] = "";
    g_auto(control_fds_t) fds = {0};
    ssize_t size = control_receive(client, reply, sizeof(reply) - 1, &fds);
    if (request.size < CONTROL_REQUEST_MAX && !memchr(request.data, '\n', request.size)) {
        g_assert_cmpint(size, <=, 0);
        return;
    }
    g_autoptr(json_object) object = json_tokener_parse(reply);
    g_assert_true(json_object_is_type(object, json_type_object));
    g_assert_true(strchr(reply, '\n') == reply + size - 1);
}

static void converse(const struct plan *plan, struct bytes request)
{
    const struct sockaddr_un address = {AF_UNIX, SOCKET};
    auto_fd int client = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    g_assert_cmpint(connect(client, (const void *)&address, sizeof(address)), ==, 0);
    size_t first = MIN(plan->first_piece, request.size);
    send(client, request.data, first, MSG_NOSIGNAL);
    serve();
    send(client, request.data + first, request.size - first, MSG_NOSIGNAL);
    if (plan->hangs_up)
        return;
    serve();
    check_reply(client, request);
}

void target_run(struct bytes input)
{
    struct plan plan;
    if (!take_plan(&input, &plan, sizeof(plan)))
        return;
    converse(&plan, input);
    serve();
    /* A descriptor that leaks with each request soon gets here. */
    auto_fd int lowest_free = open("/", O_PATH | O_CLOEXEC);
    g_assert_cmpint(lowest_free, <, 32);
}

void target_make_seeds(void)
{
    static const char *const requests[] = {
        "status\"",
        "sync\"",
        "caller\"",
        "probes\"",
        "events\",\"after_ns\":1",
        "rate\",\"hz\":999",
        "windows\",\"since_ns\":0,\"until_ns\":99000000000,\"from\":1",
        "windows\",\"only\":2",
        "incidents\",\"since_ns\":0,\"until_ns\":9e18,\"meta\":true",
        "running\",\"id\":1,\"process\":true",
        "jvm-attach\",\"id\":1,\"duration_ns\":5"};
    for (size_t i = 0; i < G_N_ELEMENTS(requests); i++) {
        g_autofree char *line =
            g_strdup_printf("{\"protocol\":%d,\"command\":\"%s}\n", CONTROL_PROTOCOL, requests[i]);
        seed_add(&(struct plan){i, false}, sizeof(struct plan), line, strlen(line));
    }
}
