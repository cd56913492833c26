#include "store/publish.h"

#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/gzip_stream.h"
#include "base/json_fields.h"
#include "store/sleepers.h"

struct job {
    const struct directory *directory;
    struct window *window;
    bool compress;
    int fd;
    bool in_progress; /* the recording still has its work name */
    struct recording *recording;
    struct json_object *files;   /* the names that the meta file lists */
    struct json_object *trigger; /* of an incident, which has no text files */
};

typedef void fill_function(const struct job *job, int kind, FILE *out);

/* Returns the errno of a failure, or 0. */
static int fill_file(const struct job *job, int fd, int kind, int form, fill_function *fill)
{
    FILE *file = fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "w");
    if (!file)
        return errno;
    FILE *out = form & FORM_GZIP ? gzip_stream_open(file) : file;
    fill(job, kind, out);
    if (out != file)
        fclose(out);
    int cause = fflush(file) != 0 || ferror(file) || fsync(fd) < 0 ? errno ?: EIO : 0;
    fclose(file);
    return cause;
}

static struct file_name name_of(const struct job *job, int kind, int form)
{
    return file_name(job->window->name, kind, form);
}

static bool write_work_file(const struct job *job, int kind, int form, fill_function *fill,
                            GError **error)
{
    struct file_name name = name_of(job, kind, form | FORM_WORK);
    auto_fd int fd = directory_create(job->directory, name);
    if (fd >= 0)
        errno = fill_file(job, fd, kind, form, fill);
    return (errno == 0 && directory_has_room(job->directory, 0)) ||
           directory_fail(job->directory, "write", name, error);
}

static bool reveal(const struct job *job, int kind, int form, GError **error)
{
    return directory_rename(job->directory, name_of(job, kind, form | FORM_WORK),
                            name_of(job, kind, form), error);
}

static void list_in_meta(const struct job *job, int kind, int form)
{
    json_object_array_add(job->files, json_object_new_string(name_of(job, kind, form).text));
}

static void fill_text(const struct job *job, int kind, FILE *out)
{
    file_kinds[kind].export(job->recording, out);
}

static bool publish_text(const struct job *job, int kind, GError **error)
{
    for (int form = FORM_PLAIN; form <= FORM_GZIP; form++) {
        if (directory_has(job->directory, name_of(job, kind, form))) {
            list_in_meta(job, kind, form);
            return true;
        }
    }
    int form = job->compress ? FORM_GZIP : FORM_PLAIN;
    list_in_meta(job, kind, form);
    return write_work_file(job, kind, form, fill_text, error) && reveal(job, kind, form, error);
}

static void fill_meta(const struct job *job, G_GNUC_UNUSED int kind, FILE *out)
{
    const struct rec_header *header = recording_header(job->recording);
    g_autoptr(json_object) meta = json_object_new_object();
    json_set_text(meta, "host", header->host);
    json_set_text(meta, "boot_id", header->boot_id);
    json_set_time(meta, "start", "start_ns",
                  (int64_t)header->start_ns + header->realtime_offset_ns);
    json_set_time(meta, "end", "end_ns", job->window->end_ns);
    json_set_uint(meta, "hz", header->hz);
    json_set_bool(meta, "recovered", job->window->state == WINDOW_LEFT_OVER);
    json_set_text(meta, "damage", recording_damage(job->recording));
    if (job->trigger)
        json_set(meta, "trigger", json_object_get(job->trigger));
    json_set(meta, "files", json_object_get(job->files));
    health_to_json(recording_health(job->recording), meta);
    fprintf(out, "%s\n", json_line(meta));
}

/* The modification time tells a later run when the window ended. */
static bool finish_recording(const struct job *job, GError **error)
{
    int64_t end_ns = MAX(job->window->end_ns, 0);
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                                     {end_ns / NS_PER_S, end_ns % NS_PER_S}};
    if (!recording_seal_summed(job->recording, error))
        return false;
    futimens(job->fd, times);
    return fsync(job->fd) == 0 ||
           directory_fail(job->directory, "write", name_of(job, FILE_RECORDING, FORM_WORK), error);
}

static bool sync_directory(const struct job *job, GError **error)
{
    return directory_sync(job->directory) ||
           directory_fail(job->directory, "publish", name_of(job, FILE_META, FORM_PLAIN), error);
}

/*
 * Until the last step some work file exists, which is what makes the next run finish the job. The
 * syncs of the directory keep that true through a power cut.
 */
static bool publish_files(const struct job *job, GError **error)
{
    if (job->in_progress && !finish_recording(job, error))
        return false;
    for (int kind = FILE_FIRST_TEXT; !job->trigger && file_kinds[kind].suffix; kind++)
        if ((!file_kinds[kind].applies ||
             file_kinds[kind].applies(recording_header(job->recording))) &&
            !publish_text(job, kind, error))
            return false;
    list_in_meta(job, FILE_RECORDING, FORM_PLAIN);
    return write_work_file(job, FILE_META, FORM_PLAIN, fill_meta, error) &&
           sync_directory(job, error) &&
           (!job->in_progress || reveal(job, FILE_RECORDING, FORM_PLAIN, error)) &&
           sync_directory(job, error) && reveal(job, FILE_META, FORM_PLAIN, error) &&
           sync_directory(job, error);
}

/* For a recording with nothing in it that this release can read. */
static bool dispose(const struct job *job, bool worth_keeping, GError **error)
{
    if (!job->in_progress)
        return true;
    if (worth_keeping)
        return reveal(job, FILE_RECORDING, FORM_PLAIN, error);
    return directory_remove(job->directory, name_of(job, FILE_RECORDING, FORM_WORK), error);
}

static bool publish_recording(struct job *job, GError **error)
{
    g_autoptr(GError) unreadable = NULL;
    g_autoptr(recording_t) recording =
        recording_open(job->fd, name_of(job, FILE_RECORDING, FORM_PLAIN).text, &unreadable);
    if (!recording && (unreadable->code == EBADMSG || unreadable->code == ENOTSUP))
        return dispose(job, unreadable->code == ENOTSUP, error);
    if (!recording) {
        g_propagate_error(error, g_steal_pointer(&unreadable));
        return false;
    }
    const struct rec_header *header = recording_header(recording);
    if (recording_end_ns(recording) == header->start_ns)
        return dispose(job, false, error);

    job->window->end_ns = (int64_t)recording_end_ns(recording) + header->realtime_offset_ns;
    job->recording = recording;
    job->files = json_object_new_array();
    bool done = publish_files(job, error);
    json_object_put(job->files);
    job->recording = NULL;
    return done;
}

static bool complete_recording(const struct job *job, GError **error)
{
    if (!job->in_progress || (job->window->state != WINDOW_LEFT_OVER && !job->window->cut_short))
        return true;
    g_autoptr(recording_t) recording =
        recording_open(job->fd, name_of(job, FILE_RECORDING, FORM_WORK).text, NULL);
    return !recording || sleepers_complete(recording, error);
}

static bool open_and_publish(struct job *job, GError **error)
{
    struct file_name work = name_of(job, FILE_RECORDING, FORM_WORK);
    job->in_progress = directory_has(job->directory, work);
    if (!job->in_progress && directory_has(job->directory, name_of(job, FILE_META, FORM_PLAIN)))
        return true;
    if (!directory_has_room(job->directory, 0))
        return directory_fail(job->directory, "publish", work, error);
    struct file_name name = job->in_progress ? work : name_of(job, FILE_RECORDING, FORM_PLAIN);
    auto_fd int fd =
        directory_open_file(job->directory, name, job->in_progress ? O_RDWR : O_RDONLY);
    job->fd = fd;
    if (fd >= 0)
        return complete_recording(job, error) && publish_recording(job, error);
    /* With no recording, what an earlier run left was only litter. */
    return (errno == ENOENT && job->window->state == WINDOW_LEFT_OVER) ||
           directory_fail(job->directory, "publish", work, error);
}

bool publish_window(const struct directory *directory, struct window *window, bool compress,
                    GError **error)
{
    struct job job = {.directory = directory, .window = window, .compress = compress};
    bool done = window_remove(directory, window->name, PART_WORK_TEXT, error) &&
                open_and_publish(&job, error);
    if (!done)
        window_remove(directory, window->name, PART_WORK_TEXT, NULL);

    window_measure(directory, window);
    if (!window->has_recording && !window->text_bytes)
        window->state = WINDOW_GONE;
    else if (done || !window->has_recording)
        window->state = WINDOW_PUBLISHED;
    return done;
}

bool publish_incident(const struct directory *directory, struct window *window,
                      struct json_object *trigger, GError **error)
{
    struct job job = {.directory = directory, .window = window, .trigger = trigger};
    return open_and_publish(&job, error);
}
