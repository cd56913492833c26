#include "store/incidents.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/json_fields.h"
#include "export/rec_copy.h"
#include "recording/event_batch.h"
#include "store/publish.h"

#define DIRECTORY_NAME "incidents"
/* A window whose clock is further off is of another boot, or lies beyond a clock step. */
#define CLOCK_STEP_NS (10 * NS_PER_MS)

enum {
    NUMBERS_PER_SECOND = 1000
};

struct incidents {
    const struct directory *parent;
    struct catalog *windows;
    struct saver *saver;
    struct directory *directory; /* the publisher's own; NULL while there is none */

    GMutex lock; /* for all below */
    struct incident *offered;
    GArray *kept; /* struct window, oldest first */
    uint64_t saved, failed;
};

#define LOCKED(incidents) \
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&(incidents)->lock)

struct incidents *incidents_new(const struct directory *parent, struct catalog *windows,
                                struct saver *saver)
{
    struct incidents *incidents = g_new(struct incidents, 1);
    *incidents = (struct incidents){parent, windows, saver, .kept = array_of(struct window)};
    g_mutex_init(&incidents->lock);
    return incidents;
}

void incidents_free(struct incidents *incidents)
{
    g_clear_pointer(&incidents->directory, directory_close);
    incident_free(incidents->offered);
    g_array_unref(incidents->kept);
    g_mutex_clear(&incidents->lock);
    g_free(incidents);
}

void incidents_offer(struct incidents *incidents, struct incident *incident)
{
    LOCKED(incidents);
    if (incidents->offered) {
        incidents->failed++;
        incident_free(incident);
    } else {
        incidents->offered = incident;
    }
}

bool incidents_have_unsaved(struct incidents *incidents)
{
    LOCKED(incidents);
    return incidents->offered;
}

/* A collector may have moved or removed the directory since the last time. */
static bool find_directory(struct incidents *incidents, bool create, GError **error)
{
    struct stat named, opened;
    bool exists = fstatat(incidents->parent->fd, DIRECTORY_NAME, &named, 0) == 0;
    if (exists && incidents->directory && fstat(incidents->directory->fd, &opened) == 0 &&
        opened.st_ino == named.st_ino && opened.st_dev == named.st_dev)
        return true;
    g_clear_pointer(&incidents->directory, directory_close);
    g_autofree char *path = g_build_filename(incidents->parent->path, DIRECTORY_NAME, NULL);
    return !(exists || create) || (incidents->directory = directory_open(path, error));
}

struct saving {
    const struct incident *incident;
    const struct directory *directory;
    struct rec_traced span;
    struct window window;
    int fd;
    struct rec_copy *copy;
};

static bool copy_window(struct saving *saving, int fd, GError **error)
{
    g_autoptr(recording_t) recording = fd < 0 ? NULL : recording_open(fd, "a window", NULL);
    const struct rec_header *header = recording ? recording_header(recording) : NULL;
    if (!header ||
        llabs(header->realtime_offset_ns - saving->incident->realtime_offset_ns) > CLOCK_STEP_NS)
        return true;
    if (!saving->copy) {
        struct window_name *name = &saving->window.name;
        *name = window_name_new(header->host,
                                (int64_t)saving->span.start_ns + header->realtime_offset_ns);
        while (directory_has_window(saving->directory, *name))
            name->counter++;
        struct file_name work = file_name(*name, FILE_RECORDING, FORM_WORK);
        if (!directory_has_room(saving->directory, 0) ||
            (saving->fd = directory_create(saving->directory, work)) < 0)
            return directory_fail(saving->directory, "create", work, error);
        saving->copy = rec_copy_new(saving->fd, 0);
    }
    const struct view view = {recording, saving->span.start_ns, .until_ns = saving->span.end_ns};
    rec_copy_add(saving->copy, &view, saving->incident->batches);
    return true;
}

static bool copy_windows(const struct incidents *incidents, struct saving *saving, GError **error)
{
    int64_t offset_ns = saving->incident->realtime_offset_ns;
    g_autoptr(GArray) numbers =
        catalog_find(incidents->windows, (int64_t)saving->span.start_ns + offset_ns,
                     (int64_t)saving->span.end_ns + offset_ns);
    array_each (uint64_t, number, numbers) {
        auto_fd int fd = saver_open_window(incidents->saver, *number);
        if (!copy_window(saving, fd, error))
            return false;
    }
    return saving->copy ? rec_copy_finish(saving->copy, error)
                        : fail(error, ENOENT, "its windows are gone");
}

static json_object *describe_trigger(const struct incident *incident)
{
    const struct trigger *trigger = &incident->trigger;
    json_object *object = json_object_new_object();
    json_set_uint(object, "pid", trigger->pid);
    json_set_uint(object, "tid", trigger->tid);
    json_set_text(object, "comm", trigger->name);
    json_set_text(object, "process", trigger->process_name);
    json_set_time(object, "start", "start_ns",
                  (int64_t)trigger->start_ns + incident->realtime_offset_ns);
    json_set_uint(object, "wait_ns", trigger->wait_ns);
    json_set_bool(object, "ongoing", trigger->ongoing);
    json_set_uint(object, "threshold_ns", incident->threshold_ns);
    return object;
}

/* One that cannot stay must not push the others out first. */
static bool check_size(int fd, uint64_t retain_bytes, GError **error)
{
    struct stat file;
    return fstat(fd, &file) < 0 || file_bytes(&file) + file.st_blksize <= retain_bytes ||
           fail(error, EFBIG, "it takes more than a quarter of retain-size; raise that");
}

static bool save(struct incidents *incidents, const struct incident *incident,
                 uint64_t retain_bytes, GError **error)
{
    if (!find_directory(incidents, true, error))
        return false;
    const GPtrArray *batches = incident->batches;
    struct saving saving = {
        .incident = incident,
        .directory = incidents->directory,
        .span = {event_batch_of(batches->pdata[0])->start_ns,
                 event_batch_of(batches->pdata[batches->len - 1])->end_ns},
        .window.state = WINDOW_ENDED,
        .fd = -1,
    };
    g_autoptr(json_object) trigger = describe_trigger(incident);
    bool saved = copy_windows(incidents, &saving, error) &&
                 check_size(saving.fd, retain_bytes, error) &&
                 publish_incident(saving.directory, &saving.window, trigger, error);
    if (!saved && saving.fd >= 0)
        window_remove(saving.directory, saving.window.name, PART_ALL, NULL);
    rec_copy_free(saving.copy);
    close_fd(&saving.fd);
    return saved;
}

static bool save_offered(struct incidents *incidents, uint64_t retain_bytes, GError **error)
{
    g_mutex_lock(&incidents->lock);
    struct incident *incident = incidents->offered;
    g_mutex_unlock(&incidents->lock);
    if (!incident)
        return true;
    bool saved = save(incidents, incident, retain_bytes, error);
    if (!saved)
        g_prefix_error(error, "an incident was not saved: ");
    LOCKED(incidents);
    g_clear_pointer(&incidents->offered, incident_free);
    incidents->saved += saved;
    incidents->failed += !saved;
    return saved;
}

/* What a crash left half done goes too. */
static bool retire(struct incidents *incidents, uint64_t retain_bytes, struct expiry expiry,
                   GError **error)
{
    if (!find_directory(incidents, false, error))
        return false;
    GArray *listed =
        incidents->directory ? window_list(incidents->directory, error) : array_of(struct window);
    if (!listed)
        return false;
    uint64_t bytes = retention_total_bytes(listed);
    int64_t oldest_ns = expiry.now_ns - (int64_t)expiry.age_ns;
    bool removed = true;
    unsigned kept = 0;
    array_each (struct window, window, listed) {
        if (window->state == WINDOW_LEFT_OVER || bytes > retain_bytes ||
            window->end_ns < oldest_ns) {
            bytes -= window->recording_bytes + window->text_bytes;
            removed &=
                window_remove(incidents->directory, window->name, PART_ALL, removed ? error : NULL);
        } else {
            window->number = window->name.second * NUMBERS_PER_SECOND + window->name.counter;
            g_array_index(listed, struct window, kept++) = *window;
        }
    }
    LOCKED(incidents);
    g_array_unref(incidents->kept);
    incidents->kept = g_array_set_size(listed, kept);
    return removed;
}

bool incidents_tend(struct incidents *incidents, uint64_t retain_bytes, struct expiry expiry,
                    GError **error)
{
    bool saved = save_offered(incidents, retain_bytes, error);
    return retire(incidents, retain_bytes, expiry, saved ? error : NULL) && saved;
}

GArray *incidents_find(struct incidents *incidents, int64_t since_ns, int64_t until_ns)
{
    GArray *numbers = array_of(uint64_t);
    LOCKED(incidents);
    array_each (struct window, window, incidents->kept)
        if (window_overlaps(window, since_ns, until_ns))
            g_array_append_val(numbers, window->number);
    return numbers;
}

static char *find_path(struct incidents *incidents, uint64_t number, int kind)
{
    LOCKED(incidents);
    array_each (struct window, window, incidents->kept)
        if (window->number == number)
            return g_build_filename(DIRECTORY_NAME, file_name(window->name, kind, FORM_PLAIN).text,
                                    NULL);
    return NULL;
}

int incidents_open(struct incidents *incidents, uint64_t number, bool meta)
{
    g_autofree char *path = find_path(incidents, number, meta ? FILE_META : FILE_RECORDING);
    if (!path)
        return -ENOENT;
    struct file_name name;
    g_strlcpy(name.text, path, sizeof(name.text));
    int fd = directory_open_file(incidents->parent, name, O_RDONLY);
    return fd < 0 ? -errno : fd;
}

struct incident_counts incidents_count(struct incidents *incidents)
{
    LOCKED(incidents);
    return (struct incident_counts){incidents->saved, incidents->failed, incidents->kept->len,
                                    retention_total_bytes(incidents->kept)};
}
