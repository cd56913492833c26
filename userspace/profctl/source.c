#include "profctl/source.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/order.h"
#include "base/wall_time.h"
#include "control/client.h"
#include "profctl/command.h"

struct file {
    char *path, *boot_id;
    uint64_t start_ns;
    struct range span;
};

struct source {
    const char *socket;
    bool namespace_checked;
    GArray *files; /* NULL for the daemon */
};

struct visit {
    struct range range;
    void (*function)(void *context, struct view *view);
    void *context;
};

struct source *source_new_daemon(const char *socket)
{
    struct source *source = g_new0(struct source, 1);
    source->socket = socket;
    return source;
}

void source_free(struct source *source)
{
    if (source && source->files)
        g_array_unref(source->files);
    g_free(source);
}

static bool refuse(const char *path, int code, GError **error)
{
    return fail(error, code, "cannot read %s: %s%s", path, g_strerror(code),
                code == EACCES ? "; run as root, or join the group profd" : "");
}

/* Sets fd, which the caller closes, also on failure. */
static struct recording *open_file(const char *path, int *fd, GError **error)
{
    struct stat status;
    *fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC); /* a FIFO must not block */
    if (*fd < 0 || fstat(*fd, &status) < 0) {
        refuse(path, errno, error);
        return NULL;
    }
    if (!S_ISREG(status.st_mode)) {
        fail(error, EINVAL, "%s is not a regular file; save the recording to one first", path);
        return NULL;
    }
    return recording_open(*fd, path, error);
}

static bool add_file(GArray *files, const char *path, GError **error)
{
    auto_fd int fd = -1;
    g_autoptr(recording_t) recording = open_file(path, &fd, error);
    if (!recording)
        return false;
    const struct rec_header *header = recording_header(recording);
    struct view view = view_of(recording, RANGE_ALL);
    struct file file = {g_strdup(path), g_strdup(header->boot_id), header->start_ns,
                        view_covered(&view)};
    g_array_append_val(files, file);
    return true;
}

static bool add_directory(GArray *files, const char *path, GError **error)
{
    if (access(path, R_OK | X_OK) < 0)
        return refuse(path, errno, error);
    g_autoptr(GDir) directory = g_dir_open(path, 0, error);
    if (!directory)
        return false;
    unsigned before = files->len;
    for (const char *name; (name = g_dir_read_name(directory));) {
        g_autofree char *file = g_build_filename(path, name, NULL);
        g_autoptr(GError) problem = NULL;
        if (!g_str_has_suffix(name, ".rec") || add_file(files, file, &problem))
            continue;
        if (problem->code == EACCES)
            return refuse(file, EACCES, error);
        say("left out: %s", problem->message);
    }
    return files->len > before ||
           fail(error, ENOENT, "%s has no readable recording (NAME.rec)", path);
}

static void clear_file(void *data)
{
    struct file *file = data;
    g_free(file->path);
    g_free(file->boot_id);
}

/* Of two copies of a window, the longer comes first. */
static int compare_files(const void *left, const void *right)
{
    const struct file *a = left, *b = right;
    int order = order_of(a->span.since_ns, b->span.since_ns) ?: g_strcmp0(a->boot_id, b->boot_id);
    return order ?: order_of(b->span.until_ns, a->span.until_ns);
}

struct source *source_new_files(char *const *paths, GError **error)
{
    g_autoptr(source_t) source = g_new0(struct source, 1);
    GArray *files = source->files = g_array_new(false, false, sizeof(struct file));
    g_array_set_clear_func(files, clear_file);
    for (; *paths; paths++)
        if (!(g_file_test(*paths, G_FILE_TEST_IS_DIR) ? add_directory(files, *paths, error)
                                                      : add_file(files, *paths, error)))
            return NULL;

    g_array_sort(files, compare_files);
    for (unsigned i = files->len; i-- > 1;) {
        const struct file *file = &g_array_index(files, struct file, i);
        if (file->start_ns == file[-1].start_ns && g_strcmp0(file->boot_id, file[-1].boot_id) == 0)
            g_array_remove_index(files, i);
    }
    return g_steal_pointer(&source);
}

bool source_sync(struct source *source, GError **error)
{
    if (source->files)
        return true;
    g_autoptr(json_object) reply =
        control_call(source->socket, control_request_new("sync"), NULL, error);
    if (reply && !json_get_bool(reply, "synced"))
        say("profd is behind, so the latest seconds may be missing; see 'profctl status'");
    return reply;
}

bool source_is_running(struct source *source, enum task_kind kind, uint32_t id, bool *running,
                       GError **error)
{
    *running = false;
    if (source->files)
        return true;
    json_object *request = control_request_new("running");
    json_set_uint(request, "id", id);
    json_set_bool(request, "process", kind == TASK_PROCESS);
    g_autoptr(json_object) reply = control_call(source->socket, request, NULL, error);
    *running = json_get_bool(reply, "running");

    int64_t theirs = json_get_int(reply, "pid_namespace"), ours = control_pid_namespace();
    if (!source->namespace_checked && theirs && ours && theirs != ours)
        say("profd runs in another PID namespace; pids are taken as it numbers them, which "
            "'profctl top --by process' shows");
    source->namespace_checked = true;
    return reply;
}

static void visit_recording(const struct visit *visit, struct recording *recording)
{
    struct view view = view_of(recording, visit->range);
    if (view_overlaps(&view, recording_header(recording)->start_ns, recording_end_ns(recording)))
        visit->function(visit->context, &view);
}

static bool visit_files(const GArray *files, const struct visit *visit, GError **error)
{
    for (unsigned i = 0; i < files->len; i++) {
        const struct file *file = &g_array_index(files, struct file, i);
        if (file->span.since_ns >= visit->range.until_ns ||
            file->span.until_ns < visit->range.since_ns)
            continue;
        auto_fd int fd = -1;
        g_autoptr(GError) problem = NULL;
        g_autoptr(recording_t) recording = open_file(file->path, &fd, &problem);
        /* In a running daemon's directory, files are renamed and retired. */
        if (!recording && problem->code != ENOENT)
            return fail(error, problem->code, "%s", problem->message);
        if (recording)
            visit_recording(visit, recording);
        else
            say("left out: %s", problem->message);
    }
    return true;
}

static void visit_descriptor(const struct visit *visit, int fd)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *path = g_file_read_link(link, NULL);
    g_autoptr(GError) problem = NULL;
    g_autoptr(recording_t) recording = recording_open(fd, path ?: "a window", &problem);
    if (recording)
        visit_recording(visit, recording);
    else
        say("left out: %s", problem->message);
}

static bool visit_windows(const char *socket, const struct visit *visit, GError **error)
{
    int64_t from = 0;
    do {
        json_object *request = control_request_new("windows");
        json_set_int(request, "since_ns", visit->range.since_ns);
        json_set_int(request, "until_ns", visit->range.until_ns);
        json_set_int(request, "from", from);
        g_auto(control_fds_t) fds = {0};
        g_autoptr(json_object) reply = control_call(socket, request, &fds, error);
        if (!reply)
            return false;
        for (unsigned i = 0; i < fds.count; i++)
            visit_descriptor(visit, fds.fd[i]);
        from = json_get_int(reply, "next");
    } while (from);
    return true;
}

bool source_each(struct source *source, struct range range,
                 void (*visit)(void *context, struct view *view), void *context, GError **error)
{
    struct visit each = {range, visit, context};
    return source->files ? visit_files(source->files, &each, error)
                         : visit_windows(source->socket, &each, error);
}

void source_say_empty(const struct source *source)
{
    if (!source->files) {
        say("no data in that range; 'profctl status' says how far back profd reaches");
        return;
    }
    struct range hull = {0};
    for (unsigned i = 0; i < source->files->len; i++)
        range_extend(&hull, g_array_index(source->files, struct file, i).span);
    g_autofree char *since = format_time_local(hull.since_ns);
    g_autofree char *until = format_time_local(hull.until_ns);
    say("no data in that range; the files reach from %s to %s", since, until);
}
