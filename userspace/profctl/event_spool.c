#include "profctl/event_spool.h"

#include <errno.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/scratch_file.h"
#include "control/client.h"
#include "recording/event_batch.h"

struct event_spool {
    const char *socket;
    int fd;
    uint64_t until_ns, open_window_ns;
};

struct event_spool *event_spool_new(const char *socket, uint64_t since_ns, GError **error)
{
    int fd = scratch_file_new(error);
    return fd < 0 ? NULL
                  : g_memdup2(&(struct event_spool){socket, fd, since_ns, 0},
                              sizeof(struct event_spool));
}

void event_spool_free(struct event_spool *spool)
{
    if (spool)
        close_fd(&spool->fd);
    g_free(spool);
}

static bool append(struct event_spool *spool, GBytes *batch, GError **error)
{
    return event_batch_append(batch, spool->fd) ||
           fail(error, errno,
                "cannot keep scheduler events in %s: %s; set TMPDIR to another directory",
                g_get_tmp_dir(), g_strerror(errno));
}

static bool pull_some(struct event_spool *spool, bool *more, GError **error)
{
    json_object *request = control_request_new("events");
    json_set_uint(request, "after_ns", spool->until_ns);
    g_auto(control_fds_t) fds = {0};
    g_autoptr(json_object) reply = control_call(spool->socket, request, &fds, error);
    if (!reply)
        return false;
    spool->open_window_ns = json_get_int(reply, "window_ns");
    *more = fds.count && json_get_bool(reply, "more");
    if (!fds.count)
        return true;
    g_autoptr(GPtrArray) batches = event_batches_map(fds.fd[0], error);
    for (unsigned i = 0; batches && i < batches->len; i++) {
        if (!append(spool, batches->pdata[i], error))
            return false;
        spool->until_ns = event_batch_of(batches->pdata[i])->end_ns;
    }
    return batches;
}

bool event_spool_pull(struct event_spool *spool, GError **error)
{
    for (bool more = true; more;)
        if (!pull_some(spool, &more, error))
            return false;
    return true;
}

uint64_t event_spool_open_window_ns(const struct event_spool *spool)
{
    return spool->open_window_ns;
}

GPtrArray *event_spool_batches(const struct event_spool *spool, GError **error)
{
    return event_batches_map(spool->fd, error);
}

bool event_spool_trim(struct event_spool *spool, GError **error)
{
    g_autoptr(GPtrArray) batches = event_spool_batches(spool, error);
    int fd = batches ? scratch_file_new(error) : -1;
    if (fd < 0)
        return false;
    close(spool->fd);
    spool->fd = fd;
    for (unsigned i = 0; i < batches->len; i++)
        if (event_batch_of(batches->pdata[i])->window_ns >= spool->open_window_ns &&
            !append(spool, batches->pdata[i], error))
            return false;
    return true;
}
