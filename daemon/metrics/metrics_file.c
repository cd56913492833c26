#include "metrics/metrics_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "metrics/status_metrics.h"

#define PERIOD_NS (15 * NS_PER_S)
#define STUCK_NS (10 * NS_PER_S)

struct metrics_file {
    const struct config *config;
    char *path, *work_path;
    struct ledger *ledger;
    sd_event_source *timer;
    json_object *(*status)(void *context);
    void *context;
    GThreadPool *writer;
    uint64_t period_ns; /* short at first, so that a fresh profd soon shows figures */
    bool finishing;
    struct health highest;

    GMutex lock; /* of the rest */
    GCond done;
    int64_t writing_since_ns; /* 0 between writes */
    char *problem;
};

/* Returns an errno value. The directory may be another user's, so no link in it is followed. */
static int write_new(const char *path, const GString *text)
{
    unlink(path);
    auto_fd int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0 || fchmod(fd, 0644) < 0)
        return errno;
    for (ssize_t done = 0, more; (size_t)done < text->len; done += more)
        if ((more = write(fd, text->str + done, text->len - done)) < 0)
            return errno;
    return close(g_steal_fd(&fd)) < 0 ? errno : 0;
}

/* Returns why it failed, or NULL. */
static const char *replace(const struct metrics_file *file, const GString *text)
{
    struct stat old;
    if (lstat(file->path, &old) == 0 && !S_ISREG(old.st_mode))
        return "it is not a regular file";
    int code = write_new(file->work_path, text);
    if (!code && rename(file->work_path, file->path) < 0)
        code = errno;
    if (code)
        unlink(file->work_path);
    return code ? g_strerror(code) : NULL;
}

static void write_file(void *status, void *context)
{
    struct metrics_file *file = context;
    g_autoptr(GString) text = g_string_new(NULL);
    status_metrics_write(status, &file->highest, text);
    json_object_put(status);
    ledger_write(file->ledger, clock_ns(CLOCK_MONOTONIC), file->finishing, text);
    const char *cause = replace(file, text);

    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&file->lock);
    g_clear_pointer(&file->problem, g_free);
    if (cause)
        file->problem =
            g_strdup_printf("cannot write the metrics file %s: %s; mend that, or set metrics-file",
                            file->path, cause);
    file->writing_since_ns = 0;
    g_cond_signal(&file->done);
}

struct metrics_file *metrics_file_new(const struct config *config)
{
    if (!g_ascii_strcasecmp(config->metrics_file, "off"))
        return NULL;
    struct metrics_file *file = g_new0(struct metrics_file, 1);
    g_autofree char *beside = g_path_get_dirname(config->socket);
    file->config = config;
    file->path = g_ascii_strcasecmp(config->metrics_file, "auto")
                     ? g_strdup(config->metrics_file)
                     : g_build_filename(beside, "profd.prom", NULL);
    file->work_path = g_strconcat(file->path, ".tmp", NULL);
    file->ledger = ledger_new();
    g_mutex_init(&file->lock);
    g_cond_init(&file->done);
    return file;
}

static bool finish_writing(struct metrics_file *file)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&file->lock);
    int64_t deadline = g_get_monotonic_time() + 2 * G_TIME_SPAN_SECOND;
    while (file->writing_since_ns && g_cond_wait_until(&file->done, &file->lock, deadline))
        continue;
    return !file->writing_since_ns;
}

void metrics_file_free(struct metrics_file *file)
{
    if (!file)
        return;
    sd_event_source_disable_unref(file->timer);
    /* A write that hangs keeps its memory, and must not keep profd from stopping. */
    if (!finish_writing(file))
        return;
    if (file->writer)
        g_thread_pool_free(file->writer, false, true);
    ledger_free(file->ledger);
    g_mutex_clear(&file->lock);
    g_cond_clear(&file->done);
    g_free(file->problem);
    g_free(file->work_path);
    g_free(file->path);
    g_free(file);
}

struct ledger *metrics_file_ledger(struct metrics_file *file)
{
    return file ? file->ledger : NULL;
}

static bool begin_writing(struct metrics_file *file)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&file->lock);
    if (file->writing_since_ns)
        return false;
    file->writing_since_ns = clock_ns(CLOCK_MONOTONIC);
    return true;
}

static void ask_for_write(struct metrics_file *file)
{
    if (begin_writing(file))
        g_thread_pool_push(file->writer, file->status(file->context), NULL);
}

static int on_timer(sd_event_source *timer, G_GNUC_UNUSED uint64_t time_us, void *context)
{
    struct metrics_file *file = context;
    ask_for_write(file);
    file->period_ns = CLAMP(2 * file->period_ns, NS_PER_S, MIN(file->config->window_ns, PERIOD_NS));
    sd_event_source_set_time_relative(timer, file->period_ns / NS_PER_US);
    return sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

bool metrics_file_start(struct metrics_file *file, sd_event *loop,
                        json_object *status(void *context), void *context, GError **error)
{
    if (!file)
        return true;
    file->status = status;
    file->context = context;
    if (!(file->writer = g_thread_pool_new(write_file, file, 1, true, error)))
        return false;
    int result = sd_event_add_time(loop, &file->timer, CLOCK_MONOTONIC, 0, 0, on_timer, file);
    return result >= 0 ||
           fail(error, -result, "cannot set the metrics' timer: %s", g_strerror(-result));
}

void metrics_file_finish(struct metrics_file *file)
{
    if (!file || !file->timer || !finish_writing(file))
        return;
    file->finishing = true;
    ask_for_write(file);
}

char *metrics_file_problem(struct metrics_file *file)
{
    if (!file)
        return NULL;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&file->lock);
    if (file->writing_since_ns && clock_ns(CLOCK_MONOTONIC) - file->writing_since_ns > STUCK_NS)
        return g_strdup_printf("writing the metrics file %s hangs; is its filesystem stuck?",
                               file->path);
    return g_strdup(file->problem);
}
