#include "profctl/inventory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "control/client.h"

#define INCIDENTS "incidents"
#define MEMFD_PREFIX "/memfd:"
#define STUCK "profd's disk does not answer; see 'profctl status'"

static bool refuse(const char *path, int code, GError **error)
{
    return fail(error, code, "cannot read %s: %s%s", path, g_strerror(code),
                code == EACCES ? "; run as root, or join the group profd" : "");
}

static int open_file(const char *path, GError **error)
{
    struct stat status;
    auto_fd int fd =
        open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC); /* a FIFO must not block */
    if (fd < 0 || fstat(fd, &status) < 0)
        refuse(path, errno, error);
    else if (!S_ISREG(status.st_mode))
        fail(error, EINVAL, "%s is not a regular file; save the recording to one first", path);
    else
        return g_steal_fd(&fd);
    return -1;
}

static void clear_holding(void *data)
{
    struct holding *holding = data;
    g_free(holding->path);
    g_free(holding->damage);
}

static GArray *new_holdings(void)
{
    GArray *holdings = g_array_new(false, false, sizeof(struct holding));
    g_array_set_clear_func(holdings, clear_holding);
    return holdings;
}

/* Fills in what the recording says of itself. */
static bool add_holding(GArray *holdings, struct holding holding, int fd, const char *path,
                        GError **error)
{
    g_autoptr(recording_t) recording = recording_open(fd, path, error);
    if (!recording)
        return false;
    const struct rec_header *header = recording_header(recording);
    const struct health *health = recording_health(recording);
    struct view view = view_of(recording, RANGE_ALL);
    struct stat file;
    holding.path = g_strdup(path);
    holding.partial = header->partial;
    holding.host = g_intern_string(header->host);
    holding.boot_id = g_intern_string(header->boot_id);
    holding.start_ns = header->start_ns;
    holding.end_ns = recording_end_ns(recording);
    holding.span = view_covered(&view);
    holding.bytes = fstat(fd, &file) == 0 ? file.st_size : 0;
    holding.samples = health->count[HEALTH_SAMPLES_TOTAL];
    holding.lost_samples = health_samples_lost(health);
    holding.lost_events = health_sched_lost(health);
    holding.damage = g_strdup(recording_damage(recording));
    g_array_append_val(holdings, holding);
    return true;
}

static bool add_file(GArray *holdings, const char *path, GError **error)
{
    auto_fd int fd = open_file(path, error);
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    g_autofree char *directory = g_path_get_dirname(absolute);
    struct holding holding = {.incident = g_str_has_suffix(directory, "/" INCIDENTS)};
    return fd >= 0 && add_holding(holdings, holding, fd, path, error);
}

static bool add_files_in(GArray *holdings, const char *path, GPtrArray *left_out, GError **error)
{
    if (access(path, R_OK | X_OK) < 0)
        return refuse(path, errno, error);
    g_autoptr(GDir) directory = g_dir_open(path, 0, error);
    if (!directory)
        return false;
    for (const char *name; (name = g_dir_read_name(directory));) {
        g_autofree char *file = g_build_filename(path, name, NULL);
        g_autoptr(GError) problem = NULL;
        if (!g_str_has_suffix(name, ".rec") || add_file(holdings, file, &problem))
            continue;
        if (problem->code == EACCES)
            return refuse(file, EACCES, error);
        g_ptr_array_add(left_out, g_strdup(problem->message));
    }
    return true;
}

static bool add_directory(GArray *holdings, const char *path, GPtrArray *left_out, GError **error)
{
    unsigned before = holdings->len;
    g_autofree char *incidents = g_build_filename(path, INCIDENTS, NULL);
    if (!add_files_in(holdings, path, left_out, error) ||
        (g_file_test(incidents, G_FILE_TEST_IS_DIR) &&
         !add_files_in(holdings, incidents, left_out, error)))
        return false;
    return holdings->len > before ||
           fail(error, ENOENT, "%s has no readable recording (NAME.rec)", path);
}

GArray *inventory_of_files(char *const *paths, GPtrArray *left_out, GError **error)
{
    g_autoptr(GArray) holdings = new_holdings();
    for (; *paths; paths++)
        if (!(g_file_test(*paths, G_FILE_TEST_IS_DIR)
                  ? add_directory(holdings, *paths, left_out, error)
                  : add_file(holdings, *paths, error)))
            return NULL;
    return g_steal_pointer(&holdings);
}

/* A window that the daemon has in memory comes as a memfd, which is named after its file. */
static char *path_of_descriptor(int fd)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *path = g_file_read_link(link, NULL);
    if (!path || !g_str_has_prefix(path, MEMFD_PREFIX))
        return g_steal_pointer(&path);
    const char *name = path + strlen(MEMFD_PREFIX);
    return g_strndup(name, strlen(name) - strlen(" (deleted)"));
}

static bool add_descriptors(GArray *holdings, struct holding kind, struct range range,
                            GPtrArray *left_out, GError **error)
{
    int64_t from = 0;
    do {
        json_object *request = control_request_new(kind.incident ? "incidents" : "windows");
        json_set_int(request, "since_ns", range.since_ns);
        json_set_int(request, "until_ns", range.until_ns);
        json_set_int(request, "from", from);
        g_auto(control_fds_t) fds = {0};
        g_autoptr(json_object) reply = control_call(kind.socket, request, &fds, error);
        if (!reply)
            return false;
        json_object *numbers = json_object_object_get(reply, "numbers");
        for (unsigned i = 0; i < MIN(fds.count, json_length(numbers)); i++) {
            g_autofree char *path = path_of_descriptor(fds.fd[i]);
            g_autoptr(GError) problem = NULL;
            kind.number = json_object_get_uint64(json_object_array_get_idx(numbers, i));
            if (!add_holding(holdings, kind, fds.fd[i], path ?: "a window", &problem))
                g_ptr_array_add(left_out, g_strdup(problem->message));
        }
        if (json_get_bool(reply, "stuck"))
            g_ptr_array_add(left_out, g_strdup("stored recordings, as " STUCK));
        from = json_get_int(reply, "next");
    } while (from);
    return true;
}

GArray *inventory_of_daemon(const char *socket, struct range range, GPtrArray *left_out,
                            GError **error)
{
    g_autoptr(GArray) holdings = new_holdings();
    for (int incident = 0; incident < 2; incident++)
        if (!add_descriptors(holdings, (struct holding){.socket = socket, .incident = incident},
                             range, left_out, error))
            return NULL;
    return g_steal_pointer(&holdings);
}

static int ask_for_file(const struct holding *holding, bool meta, GError **error)
{
    json_object *request = control_request_new(holding->incident ? "incidents" : "windows");
    json_set_uint(request, "only", holding->number);
    json_set_bool(request, "meta", meta);
    g_auto(control_fds_t) fds = {0};
    g_autoptr(json_object) reply = control_call(holding->socket, request, &fds, error);
    if (json_get_bool(reply, "stuck"))
        fail(error, ENOENT, "%s, as " STUCK, holding->path);
    else if (reply && !fds.count)
        fail(error, ENOENT, "%s has been retired", holding->path);
    return fds.count ? fds.fd[--fds.count] : -1;
}

void opened_free(struct opened *opened)
{
    if (!opened)
        return;
    recording_free(opened->recording);
    close_fd(&opened->fd);
    g_free(opened);
}

/* In a running daemon's directory, a window loses the dot in its name when it is published. */
static int open_file_or_published(const char *path, GError **error)
{
    g_autofree char *directory = g_path_get_dirname(path), *name = g_path_get_basename(path);
    g_autofree char *published = g_build_filename(directory, name + (name[0] == '.'), NULL);
    int fd = open_file(path, NULL);
    return fd >= 0 ? fd : open_file(published, error);
}

struct opened *holding_open(const struct holding *holding, GError **error)
{
    g_autoptr(opened_t) opened = g_new0(struct opened, 1);
    opened->fd = holding->socket ? ask_for_file(holding, false, error)
                                 : open_file_or_published(holding->path, error);
    if (opened->fd < 0 || !(opened->recording = recording_open(opened->fd, holding->path, error)))
        return NULL;
    return g_steal_pointer(&opened);
}

json_object *holding_read_meta(const struct holding *holding)
{
    size_t stem =
        strlen(holding->path) - (g_str_has_suffix(holding->path, ".rec") ? strlen(".rec") : 0);
    g_autofree char *path = g_strdup_printf("%.*s.meta.json", (int)stem, holding->path);
    auto_fd int fd = holding->socket ? ask_for_file(holding, true, NULL) : open_file(path, NULL);
    return fd < 0 ? NULL : json_object_from_fd(fd);
}
