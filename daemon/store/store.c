#include "store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>

#include "base/fd.h"
#include "store/publisher.h"

struct store {
    struct directory *directory;
    struct catalog *catalog;
    struct incidents *incidents;
    struct publisher *publisher;

    /* The open window. It is in the catalog, with a number, once it has been flushed. */
    struct rec_writer *writer;
    struct window window;
    int fd;
    int64_t realtime_offset_ns;

    GMutex lock; /* for write_problem */
    GError *write_problem;
};

struct store *store_open(const char *dir, const struct store_settings *settings, GError **error)
{
    struct directory *directory = directory_open(dir, error);
    if (!directory)
        return NULL;
    struct store *store = g_new0(struct store, 1);
    g_mutex_init(&store->lock);
    store->directory = directory;
    store->fd = -1;
    GArray *windows = window_list(directory, error);
    if (windows) {
        store->catalog = catalog_new(windows);
        store->incidents = incidents_new(directory, store->catalog);
        store->publisher =
            publisher_start(directory, store->catalog, store->incidents, settings, error);
    }
    if (!store->publisher)
        g_clear_pointer(&store, store_close);
    return store;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    store_end_window(store);
    g_clear_pointer(&store->publisher, publisher_stop);
    g_clear_pointer(&store->incidents, incidents_free);
    g_clear_pointer(&store->catalog, catalog_free);
    directory_close(store->directory);
    g_clear_error(&store->write_problem);
    g_mutex_clear(&store->lock);
    g_free(store);
}

void store_configure(struct store *store, const struct store_settings *settings)
{
    publisher_configure(store->publisher, settings);
}

static struct file_name work_name(const struct store *store)
{
    return file_name(store->window.name, FILE_RECORDING, FORM_WORK);
}

static bool copy_file(int from, int to)
{
    off_t offset = 0;
    ssize_t copied;
    while ((copied = sendfile(to, from, &offset, INT_MAX)) > 0)
        continue;
    return copied == 0;
}

/* Makes the work file: at first, once a full disk has room, or after a collector took it away. */
static bool ensure_file(struct store *store, GError **error)
{
    if (store->fd < 0)
        store->window.name =
            catalog_free_name(store->catalog, store->directory, store->window.name);
    else if (directory_has(store->directory, work_name(store)))
        return true;

    struct file_name name = work_name(store);
    auto_fd int fd = directory_create(store->directory, name);
    if (fd < 0)
        return directory_fail(store->directory, "create", name, error);
    if (store->fd >= 0 && !copy_file(store->fd, fd)) {
        directory_fail(store->directory, "write", name, error);
        directory_remove(store->directory, name, NULL);
        return false;
    }
    close_fd(&store->fd);
    store->fd = g_steal_fd(&fd);
    return true;
}

static void note_flush(struct store *store, uint64_t until_ns)
{
    struct window *window = &store->window;
    struct stat file;
    if (fstat(store->fd, &file) == 0)
        window->recording_bytes = file_bytes(&file);
    window->end_ns = (int64_t)until_ns + store->realtime_offset_ns;
    window->has_recording = true;
    if (window->number)
        catalog_update(store->catalog, window);
    else
        catalog_add(store->catalog, window);
}

/* Takes over problem, which may be NULL. */
static void set_write_problem(struct store *store, GError *problem)
{
    g_mutex_lock(&store->lock);
    g_autoptr(GError) before = store->write_problem;
    store->write_problem = problem;
    g_mutex_unlock(&store->lock);
    if (before && !problem)
        publisher_wake(store->publisher);
}

bool store_flush(struct store *store, uint64_t until_ns, const struct health *health)
{
    GError *problem = NULL;
    g_autoptr(GError) unwritten = NULL;
    /* With no file the writer is flushed all the same, so that it drops what it holds. */
    rec_writer_attach(store->writer, ensure_file(store, &problem) ? store->fd : -1);
    bool written = rec_writer_flush(store->writer, until_ns, health, &unwritten);
    if (written) {
        note_flush(store, until_ns);
    } else if (!problem) {
        struct file_name name = work_name(store);
        errno = unwritten->code;
        directory_fail(store->directory, "write", name, &problem);
    }
    set_write_problem(store, problem);
    return written;
}

struct rec_writer *store_begin_window(struct store *store, const struct rec_header *header)
{
    store_end_window(store);
    int64_t start_ns = (int64_t)header->start_ns + header->realtime_offset_ns;
    store->window =
        (struct window){.name = window_name_new(header->host, start_ns), .state = WINDOW_OPEN};
    store->realtime_offset_ns = header->realtime_offset_ns;
    store->writer = rec_writer_new(-1, header);
    store_flush(store, header->start_ns, &(struct health){0});
    return store->writer;
}

void store_end_window(struct store *store)
{
    if (!store->writer)
        return;
    if (store->window.number) {
        ensure_file(store, NULL); /* if the file stays missing, publishing says so */
        store->window.state = WINDOW_ENDED;
        catalog_update(store->catalog, &store->window);
    } else if (store->fd >= 0) {
        directory_remove(store->directory, work_name(store), NULL);
    }
    g_clear_pointer(&store->writer, rec_writer_free);
    close_fd(&store->fd);
    publisher_wake(store->publisher);
}

GArray *store_find_windows(struct store *store, int64_t since_ns, int64_t until_ns)
{
    return catalog_find(store->catalog, since_ns, until_ns);
}

int store_open_window(struct store *store, uint64_t number)
{
    return catalog_open(store->catalog, store->directory, number);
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
    return incidents_open(store->incidents, number, meta);
}

struct store_status store_status(struct store *store)
{
    struct store_status status = catalog_status(store->catalog);
    status.incidents = incidents_count(store->incidents);
    status.bytes += status.incidents.bytes;
    publisher_status(store->publisher, &status);
    g_mutex_lock(&store->lock);
    if (store->write_problem) {
        g_free(status.problem);
        status.problem = g_strdup(store->write_problem->message);
    }
    g_mutex_unlock(&store->lock);
    return status;
}
