#include "control/server.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "control/listener.h"
#include "control/replies.h"

enum {
    CLIENTS_MAX = 64,
    HOLDERS_MAX = 32, /* of a rate; the other clients need room too */
    ACCEPT_PAUSE_MS = 20,
};

struct control_server {
    sd_event *loop;
    struct store *store;
    struct control_hooks hooks;
    struct listener listener;
    sd_event_source *accepting, *pause;
    GQueue clients; /* oldest first */
    unsigned holders;
    uint64_t synced_ticket;
};

struct client {
    struct control_server *server;
    int fd;
    sd_event_source *io, *deadline;
    enum {
        READING,
        SYNCING,
        WRITING,
        HOLDING
    } state;
    GString *buffer; /* the request so far, then what is left of the reply */
    struct control_fds fds;
    uint64_t ticket;
    bool wants_status;
    uint32_t hz; /* that it holds */
};

static void set_timer(sd_event_source *timer, uint64_t ms)
{
    sd_event_source_set_time_relative(timer, ms * 1000);
    sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

/* The second clock runs at the highest rate that a client holds. */
static bool apply_rates(const struct control_server *server, GError **error)
{
    uint32_t hz = 0;
    for (const GList *link = server->clients.head; link; link = link->next)
        hz = MAX(hz, ((const struct client *)link->data)->hz);
    return server->hooks.set_extra_rate(server->hooks.context, hz, error);
}

static void drop(struct client *client)
{
    g_queue_remove(&client->server->clients, client);
    if (client->hz) {
        client->server->holders--;
        apply_rates(client->server, NULL);
    }
    sd_event_source_disable_unref(client->io);
    sd_event_source_disable_unref(client->deadline);
    close(client->fd);
    control_fds_close(&client->fds);
    g_string_free(client->buffer, true);
    g_free(client);
}

static void write_reply(struct client *client)
{
    ssize_t sent = control_send(client->fd, client->buffer->str, client->buffer->len, &client->fds);
    if (sent < 0 ? errno == EAGAIN : g_string_erase(client->buffer, 0, sent)->len > 0)
        return;
    if (sent < 0 || !client->hz) {
        drop(client);
        return;
    }
    client->state = HOLDING;
    sd_event_source_set_io_events(client->io, 0);
    sd_event_source_set_enabled(client->deadline, SD_EVENT_OFF);
}

/* Releases the reply. The client may be gone afterwards. */
static void send_reply(struct client *client, json_object *reply)
{
    g_string_append_c(g_string_assign(client->buffer, json_line(reply)), '\n');
    json_object_put(reply);
    client->state = WRITING;
    sd_event_source_set_io_events(client->io, EPOLLOUT);
    set_timer(client->deadline, CONTROL_TIMEOUT_MS);
    write_reply(client);
}

static void finish_sync(struct client *client)
{
    const struct control_server *server = client->server;
    json_object *reply = json_object_new_object();
    json_set_bool(reply, "synced", client->ticket <= server->synced_ticket);
    if (client->wants_status)
        json_set(reply, "status", server->hooks.status(server->hooks.context));
    send_reply(client, reply);
}

static void start_sync(struct client *client, bool wants_status)
{
    const struct control_server *server = client->server;
    client->wants_status = wants_status;
    client->ticket = server->hooks.request_sync(server->hooks.context);
    if (client->ticket <= server->synced_ticket) {
        finish_sync(client);
        return;
    }
    client->state = SYNCING;
    sd_event_source_set_io_events(client->io, 0);
    set_timer(client->deadline, CONTROL_SYNC_TIMEOUT_MS);
}

static json_object *hold_rate(struct client *client, int64_t hz)
{
    struct control_server *server = client->server;
    if (hz < 1 || hz > CONTROL_HZ_MAX)
        return reply_refusal("\"hz\" is not a sampling rate");
    if (server->holders == HOLDERS_MAX)
        return reply_refusal("too many clients use --hz at once; try again later");
    g_autoptr(GError) error = NULL;
    client->hz = hz;
    server->holders++;
    return apply_rates(server, &error) ? json_object_new_object() : reply_refusal(error->message);
}

static bool is_root(const struct client *client)
{
    return control_peer(client->fd).uid == 0;
}

/* The socket's group may read profiles, which is no licence to signal other users' processes. */
static json_object *allow_jvm_attach(const struct client *client, json_object *request)
{
    if (!is_root(client))
        return reply_refusal("only root may have a JVM signalled; use sudo");
    int64_t id = json_get_int(request, "id");
    int64_t duration_ns = json_get_int(request, "duration_ns");
    if (id < 1 || id > INT32_MAX || duration_ns < 0)
        return reply_refusal("\"id\" is not a pid, or \"duration_ns\" is negative");
    const struct control_hooks *hooks = &client->server->hooks;
    hooks->allow_jvm_attach(hooks->context, (pid_t)id, (uint64_t)duration_ns);
    return json_object_new_object();
}

static json_object *lend_probes(struct client *client)
{
    const int *programs = client->server->hooks.probe_fds;
    if (!is_root(client))
        return reply_refusal("only root may attach probes");
    if (!programs || programs[0] < 0)
        return reply_refusal("it serves no probes");
    client->fds = (struct control_fds){{dup(programs[0]), dup(programs[1])}, 2};
    return json_object_new_object();
}

static json_object *reply_to(struct client *client, const char *command, json_object *request)
{
    const struct control_server *server = client->server;
    if (strcmp(command, "windows") == 0 || strcmp(command, "incidents") == 0)
        return reply_files(server->store, strcmp(command, "incidents") == 0, request, &client->fds);
    if (strcmp(command, "events") == 0)
        return reply_events(server->hooks.flight, request, &client->fds);
    if (strcmp(command, "rate") == 0)
        return hold_rate(client, json_get_int(request, "hz"));
    if (strcmp(command, "jvm-attach") == 0)
        return allow_jvm_attach(client, request);
    if (strcmp(command, "probes") == 0)
        return lend_probes(client);
    if (strcmp(command, "running") == 0)
        return reply_running(request);
    if (strcmp(command, "caller") == 0)
        return reply_caller(client->fd);
    return reply_refusal("it does not know this command");
}

static void answer(struct client *client)
{
    g_autoptr(json_object) request = json_tokener_parse(client->buffer->str);
    const char *command = json_get_text(request, "command");
    if (!command)
        send_reply(client, reply_refusal("a request is a JSON object with a \"command\""));
    else if (json_get_int(request, "protocol") != CONTROL_PROTOCOL)
        send_reply(client,
                   reply_refusal("it speaks another protocol; use the profctl that came with it, "
                                 "or restart it after an upgrade"));
    else if (strcmp(command, "status") == 0 || strcmp(command, "sync") == 0)
        start_sync(client, strcmp(command, "status") == 0);
    else
        send_reply(client, reply_to(client, command, request));
}

static void read_request(struct client *client)
{
    char bytes[CONTROL_REQUEST_MAX];
    ssize_t size = recv(client->fd, bytes, sizeof(bytes) - client->buffer->len, 0);
    if (size < 0 && errno == EAGAIN)
        return;
    if (size <= 0) {
        drop(client);
        return;
    }
    g_string_append_len(client->buffer, bytes, size);
    if (!listener_admits(&client->server->listener, client->fd))
        send_reply(client, reply_refusal("no permission: run as root, or join the group profd"));
    else if (memchr(bytes, '\n', (size_t)size))
        answer(client);
    else if (client->buffer->len == CONTROL_REQUEST_MAX)
        send_reply(client, reply_refusal("the request is too long"));
}

static int on_client_ready(sd_event_source *source G_GNUC_UNUSED, int fd G_GNUC_UNUSED,
                           uint32_t events G_GNUC_UNUSED, void *data)
{
    struct client *client = data;
    if (client->state == READING)
        read_request(client);
    else if (client->state == WRITING)
        write_reply(client);
    else /* only a hang-up is reported meanwhile */
        drop(client);
    return 0;
}

static int on_deadline(sd_event_source *source G_GNUC_UNUSED, uint64_t now G_GNUC_UNUSED,
                       void *data)
{
    struct client *client = data;
    if (client->state == SYNCING)
        finish_sync(client);
    else
        drop(client);
    return 0;
}

static void add_client(struct control_server *server, int fd)
{
    struct client *client = g_new0(struct client, 1);
    *client = (struct client){.server = server, .fd = fd, .buffer = g_string_new(NULL)};
    g_queue_push_tail(&server->clients, client);
    if (sd_event_add_io(server->loop, &client->io, fd, EPOLLIN, on_client_ready, client) < 0 ||
        sd_event_add_time_relative(server->loop, &client->deadline, CLOCK_MONOTONIC,
                                   CONTROL_TIMEOUT_MS * UINT64_C(1000), 1, on_deadline, client) < 0)
        drop(client);
    else
        read_request(client);
}

/* The oldest client that the daemon is waiting for goes, so that idle ones keep nobody out. */
static bool make_room(struct control_server *server)
{
    if (server->clients.length < CLIENTS_MAX)
        return true;
    for (GList *link = server->clients.head; link; link = link->next) {
        struct client *client = link->data;
        if (client->state == READING || client->state == WRITING) {
            drop(client);
            return true;
        }
    }
    return false;
}

static int on_connection(sd_event_source *source, int listening, uint32_t events G_GNUC_UNUSED,
                         void *data)
{
    struct control_server *server = data;
    int fd = make_room(server) ? accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC) : -1;
    if (fd >= 0) {
        add_client(server, fd);
    } else {
        /* Out of room or of descriptors. The connection waits in the backlog; do not spin on it. */
        sd_event_source_set_enabled(source, SD_EVENT_OFF);
        set_timer(server->pause, ACCEPT_PAUSE_MS);
    }
    return 0;
}

static int on_pause_over(sd_event_source *source G_GNUC_UNUSED, uint64_t now G_GNUC_UNUSED,
                         void *data)
{
    struct control_server *server = data;
    return sd_event_source_set_enabled(server->accepting, SD_EVENT_ON);
}

static bool watch(struct control_server *server, GError **error)
{
    int result = sd_event_add_io(server->loop, &server->accepting, server->listener.fd, EPOLLIN,
                                 on_connection, server);
    if (result >= 0)
        result = sd_event_add_time(server->loop, &server->pause, CLOCK_MONOTONIC, UINT64_MAX, 1,
                                   on_pause_over, server);
    return result >= 0 || fail(error, -result, "socket %s: cannot watch it: %s",
                               server->listener.path, g_strerror(-result));
}

struct control_server *control_server_new(sd_event *loop, const char *path, struct store *store,
                                          const struct control_hooks *hooks, GError **error)
{
    struct control_server *server = g_new0(struct control_server, 1);
    *server = (struct control_server){.loop = loop, .store = store, .hooks = *hooks};
    if (!listener_open(&server->listener, path, error) || !watch(server, error)) {
        control_server_free(server);
        return NULL;
    }
    return server;
}

void control_server_free(struct control_server *server)
{
    if (!server)
        return;
    while (server->clients.head)
        drop(server->clients.head->data);
    sd_event_source_disable_unref(server->accepting);
    sd_event_source_disable_unref(server->pause);
    listener_close(&server->listener);
    g_free(server);
}

void control_server_synced(struct control_server *server, uint64_t ticket)
{
    server->synced_ticket = ticket;
    for (GList *link = server->clients.head, *next; link; link = next) {
        struct client *client = link->data;
        next = link->next;
        if (client->state == SYNCING && client->ticket <= ticket)
            finish_sync(client);
    }
}
