#include "control/replies.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/array.h"
#include "base/fd.h"

/* On a slow disk a reply has fewer files, and the rings are read in between. */
#define OPENING_TIME_US (50 * G_TIME_SPAN_MILLISECOND)

enum {
    /* The copy holds up the event loop, and stays in memory for as long as its client likes. */
    EVENT_BYTES_A_REPLY = 128 * 1024
};

json_object *reply_refusal(const char *reason)
{
    json_object *reply = json_object_new_object();
    json_set_text(reply, "error", reason);
    return reply;
}

static json_object *refuse_for(const char *action, int code)
{
    g_autofree char *reason = g_strdup_printf("cannot %s: %s", action, g_strerror(code));
    return reply_refusal(reason);
}

static GArray *find_files(struct store *store, bool incidents, json_object *request)
{
    uint64_t only = json_get_int(request, "only");
    if (only)
        return g_array_append_vals(array_of(uint64_t), &only, 1);
    return (incidents ? store_find_incidents : store_find_windows)(
        store, json_get_int(request, "since_ns"), json_get_int(request, "until_ns"));
}

json_object *reply_files(struct store *store, bool incidents, json_object *request,
                         struct control_fds *fds)
{
    uint64_t from = json_get_int(request, "from");
    g_autoptr(GArray) numbers = find_files(store, incidents, request);
    g_autoptr(json_object) reply = json_object_new_object();
    json_object *opened = json_object_new_array();
    json_set(reply, "numbers", opened);
    int64_t deadline_us = g_get_monotonic_time() + OPENING_TIME_US;
    array_each (uint64_t, number, numbers) {
        if (*number < from)
            continue;
        if (fds->count == CONTROL_FDS_MAX || (fds->count && g_get_monotonic_time() > deadline_us)) {
            json_set_uint(reply, "next", *number);
            break;
        }
        int fd = incidents ? store_open_incident(store, *number, json_get_bool(request, "meta"))
                           : store_open_window(store, *number);
        if (fd >= 0) {
            fds->fd[fds->count++] = fd;
            json_object_array_add(opened, json_object_new_uint64(*number));
        } else if (fd == -ETIMEDOUT) {
            json_set_bool(reply, "stuck", true);
        } else if (fd != -ENOENT) {
            control_fds_close(fds);
            return refuse_for("open a recording", -fd);
        }
    }
    return g_steal_pointer(&reply);
}

json_object *reply_events(struct flight *flight, json_object *request, struct control_fds *fds)
{
    uint64_t window_ns;
    g_autoptr(GPtrArray) batches =
        flight_batches(flight, json_get_int(request, "after_ns"), &window_ns);
    auto_fd int fd = batches->len ? memfd_create("profd-events", MFD_CLOEXEC) : -1;
    unsigned copied = 0;
    for (size_t bytes = 0; copied < batches->len && bytes < EVENT_BYTES_A_REPLY; copied++) {
        if (fd < 0 || !event_batch_append(batches->pdata[copied], fd))
            return refuse_for("hand over its scheduler events", errno);
        bytes += g_bytes_get_size(batches->pdata[copied]);
    }
    if (fd >= 0)
        fds->fd[fds->count++] = g_steal_fd(&fd);
    json_object *reply = json_object_new_object();
    json_set_uint(reply, "window_ns", window_ns);
    json_set_bool(reply, "more", copied < batches->len);
    return reply;
}

/* Only the daemon can tell: the client may number processes differently. */
json_object *reply_running(json_object *request)
{
    int64_t id = json_get_int(request, "id");
    if (id < 1 || id > INT32_MAX)
        return reply_refusal("\"id\" is not a pid or tid");
    pid_t pid = (pid_t)id;
    int result = json_get_bool(request, "process") ? tgkill(pid, pid, 0) : kill(pid, 0);
    bool running = result == 0 || errno != ESRCH;
    json_object *reply = json_object_new_object();
    json_set_bool(reply, "running", running);
    json_set_int(reply, "pid_namespace", control_pid_namespace());
    return reply;
}

json_object *reply_caller(int connection)
{
    json_object *reply = json_object_new_object();
    json_set_int(reply, "pid", control_peer(connection).pid);
    return reply;
}
