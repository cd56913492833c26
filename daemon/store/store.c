#include "store/store.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/errand.h"
#include "base/fd.h"
#include "store/publisher.h"

#define OPENING_TIME_LIMIT_NS NS_PER_S

struct store {
    struct directory *directory;
    struct catalog *catalog;
    struct saver *saver;
    struct incidents *incidents;
    struct publisher *publisher;
    struct errands *errands;
    atomic_bool is_opening; /* also after the opening was given up on */

    /* Of the open window. */
    struct rec_writer *writer;
    int64_t realtime_offset_ns;
};

static void wake_publisher(void *store)
{
    publisher_wake(((struct store *)store)->publisher);
}

struct store *store_open(const char *dir, const struct store_settings *settings, GError **error)
{
    struct directory *directory = directory_open(dir, error);
    GArray *windows = directory ? window_list(directory, error) : NULL;
    if (!windows) {
        g_clear_pointer(&directory, directory_close);
        return NULL;
    }
    struct store *store = g_new0(struct store, 1);
    store->directory = directory;
    store->catalog = catalog_new(windows);
    store->saver = saver_start(directory, store->catalog, wake_publisher, store);
    store->incidents = incidents_new(directory, store->catalog, store->saver);
    store->publisher = publisher_start(directory, store->catalog, store->incidents, settings);
    store->errands = errands_new(OPENING_TIME_LIMIT_NS);
    return store;
}

/* A thread that hangs keeps the store's memory, and must not keep profd from stopping. */
bool store_close(struct store *store)
{
    if (!store)
        return true;
    store_end_window(store);
    if (!saver_stop(store->saver) || !publisher_stop(store->publisher)) {
        (void)fprintf(stderr,
                      "profd: gave up on %s%s; the next start publishes the windows there\n",
                      store->directory->path,
                      incidents_have_unsaved(store->incidents) ? ", and lost an incident" : "");
        return false;
    }
    if (store->is_opening)
        return false;
    errands_free(store->errands);
    incidents_free(store->incidents);
    saver_free(store->saver);
    catalog_free(store->catalog);
    directory_close(store->directory);
    g_free(store);
    return true;
}

void store_configure(struct store *store, const struct store_settings *settings)
{
    publisher_configure(store->publisher, settings);
}

void store_flush(struct store *store, uint64_t until_ns, const struct health *health)
{
    saver_add(store->saver, rec_writer_take_flush(store->writer, until_ns, health),
              (int64_t)until_ns + store->realtime_offset_ns, health);
}

struct rec_writer *store_begin_window(struct store *store, const struct rec_header *header)
{
    store_end_window(store);
    int64_t start_ns = (int64_t)header->start_ns + header->realtime_offset_ns;
    saver_begin_window(store->saver, window_name_new(header->host, start_ns));
    store->realtime_offset_ns = header->realtime_offset_ns;
    store->writer = rec_writer_new(-1, header);
    store_flush(store, header->start_ns, &(struct health){0});
    return store->writer;
}

bool store_make_room(struct store *store, uint64_t bytes, struct health *dropped)
{
    return saver_make_room(store->saver, bytes, dropped);
}

void store_end_window(struct store *store)
{
    if (store->writer)
        saver_end_window(store->saver);
    g_clear_pointer(&store->writer, rec_writer_free);
}

GArray *store_find_windows(struct store *store, int64_t since_ns, int64_t until_ns)
{
    return catalog_find(store->catalog, since_ns, until_ns);
}

struct opening {
    struct store *store;
    uint64_t number;
    bool incident, meta;
    int fd;
};

static void open_file(void *job)
{
    struct opening *opening = job;
    struct store *store = opening->store;
    opening->fd = opening->incident
                      ? incidents_open(store->incidents, opening->number, opening->meta)
                      : saver_open_window(store->saver, opening->number);
    /* Opening can be served from caches, and then it would be the client that hangs. */
    char byte;
    G_GNUC_UNUSED ssize_t size = opening->fd < 0 ? 0 : pread(opening->fd, &byte, 1, 0);
}

static void end_opening(void *job)
{
    struct opening *opening = job;
    close_fd(&opening->fd);
    opening->store->is_opening = false;
    g_free(opening);
}

/* While one opening hangs, no other is tried. */
static int open_in_time(struct opening wanted)
{
    if (atomic_exchange(&wanted.store->is_opening, true))
        return -ETIMEDOUT;
    struct opening *opening = g_memdup2(&wanted, sizeof(wanted));
    if (!errands_run(wanted.store->errands, open_file, opening, end_opening))
        return -ETIMEDOUT;
    int fd = g_steal_fd(&opening->fd);
    end_opening(opening);
    return fd;
}

int store_open_window(struct store *store, uint64_t number)
{
    int fd = saver_copy_window(store->saver, number);
    return fd == -ENOENT ? open_in_time((struct opening){store, number, .fd = -1}) : fd;
}

void store_save_incident(struct store *store, struct incident *incident)
{
    incidents_offer(store->incidents, incident);
    publisher_wake(store->publisher);
}

GArray *store_find_incidents(struct store *store, int64_t since_ns, int64_t until_ns)
{
    return incidents_find(store->incidents, since_ns, until_ns);
}

int store_open_incident(struct store *store, uint64_t number, bool meta)
{
    return open_in_time((struct opening){store, number, .incident = true, .meta = meta, .fd = -1});
}

struct store_status store_status(struct store *store)
{
    struct store_status status = catalog_status(store->catalog);
    status.incidents = incidents_count(store->incidents);
    status.bytes += status.incidents.bytes;
    status.problem = saver_problem(store->saver);
    publisher_status(store->publisher, &status);
    return status;
}
