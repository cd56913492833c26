#include "store/publisher.h"

#include <errno.h>
#include <linux/ioprio.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "store/clock_steps.h"
#include "store/publish.h"
#include "store/thread.h"

#define DEFAULT_RETAIN_BYTES_MAX (UINT64_C(10) << 30)

enum {
    DEFAULT_RETAIN_SHARE = 20,
    INCIDENTS_SHARE = 4,
    RETRY_SECONDS = 5,
    IDLE_SECONDS = 60, /* windows also expire when none ends */
    /* Low, yet with enough of a saturated CPU to keep up. */
    NICENESS = 10,
    LOWEST_IO_LEVEL = 7,
    /* A large directory is listed less often, so that a round costs the same on average. */
    LISTED_WINDOWS_PER_ROUND = 50,
};

struct publisher {
    const struct directory *directory;
    struct catalog *catalog;
    struct incidents *incidents;
    pthread_t thread;
    uint64_t rounds_unlisted;

    GMutex lock; /* for all below */
    GCond changed;
    struct store_settings settings;
    uint64_t disk_bytes;
    bool woken, stopping;
    GError *problem;
};

/* Goes on after a failure, but reports only the first. */
static GError **first(GError **error)
{
    return *error ? NULL : error;
}

/* If someone has taken a name of the window's since it began, it moves aside. */
static bool secure_name(struct publisher *publisher, struct window *window, GError **error)
{
    const struct directory *directory = publisher->directory;
    struct file_name work = file_name(window->name, FILE_RECORDING, FORM_WORK);
    if (!directory_has(directory, work) ||
        (!directory_has(directory, file_name(window->name, FILE_RECORDING, FORM_PLAIN)) &&
         !directory_has(directory, file_name(window->name, FILE_META, FORM_PLAIN))))
        return true;

    struct window_name name = catalog_free_name(publisher->catalog, directory, window);
    if (!directory_rename(directory, work, file_name(name, FILE_RECORDING, FORM_WORK), error))
        return false;
    window->name = name;
    catalog_update(publisher->catalog, window);
    return true;
}

static void publish_all(struct publisher *publisher, bool compress, GError **error)
{
    struct window window = {0};
    while (catalog_next_unpublished(publisher->catalog, &window)) {
        if (secure_name(publisher, &window, first(error)))
            publish_window(publisher->directory, &window, compress, first(error));
        catalog_update(publisher->catalog, &window);
        if (*error && ((*error)->code == ENOSPC || (*error)->code == EDQUOT))
            return;
    }
}

static void enforce_retention(struct publisher *publisher, const struct store_settings *settings,
                              struct expiry expiry, GError **error)
{
    /* Before anything goes for its size, see whether a collector has made room already. */
    struct store_status status = catalog_status(publisher->catalog);
    if (status.bytes > settings->retain_bytes ||
        ++publisher->rounds_unlisted * LISTED_WINDOWS_PER_ROUND >= status.windows) {
        g_autoptr(GArray) listed = window_list(publisher->directory, first(error));
        if (!listed)
            return;
        catalog_reconcile(publisher->catalog, listed);
        publisher->rounds_unlisted = 0;
    }

    g_autoptr(GArray) removals = catalog_retire(publisher->catalog, settings->retain_bytes, expiry);
    for (unsigned i = 0; i < removals->len; i++) {
        const struct removal *removal = &g_array_index(removals, struct removal, i);
        window_remove(publisher->directory, removal->name, removal->part, first(error));
    }
}

static uint64_t retain_bytes(const struct publisher *publisher)
{
    return publisher->settings.retain_bytes
               ?: MIN(publisher->disk_bytes / DEFAULT_RETAIN_SHARE, DEFAULT_RETAIN_BYTES_MAX);
}

static void fit_to_disk(struct publisher *publisher, struct store_settings *settings)
{
    struct disk_space space = directory_space(publisher->directory);
    uint64_t own_bytes =
        catalog_status(publisher->catalog).bytes + incidents_count(publisher->incidents).bytes;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&publisher->lock);
    publisher->disk_bytes = space.size;
    settings->retain_bytes = retention_size_limit(retain_bytes(publisher), own_bytes, space);
}

/* Returns the settings for the round, and whether it is the last. */
static bool wait_for_round(struct publisher *publisher, struct store_settings *settings)
{
    g_mutex_lock(&publisher->lock);
    int64_t deadline = g_get_monotonic_time() +
                       (publisher->problem ? RETRY_SECONDS : IDLE_SECONDS) * G_TIME_SPAN_SECOND;
    while (!publisher->woken && g_cond_wait_until(&publisher->changed, &publisher->lock, deadline))
        continue;
    publisher->woken = false;
    *settings = publisher->settings;
    bool last = publisher->stopping;
    g_mutex_unlock(&publisher->lock);
    return last;
}

static void *run(void *context)
{
    struct publisher *publisher = context;
    pthread_setname_np(pthread_self(), "profd-publish");
    /* On Linux both apply to the calling thread alone. */
    setpriority(PRIO_PROCESS, 0, MAX(getpriority(PRIO_PROCESS, 0), NICENESS));
    syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0,
            IOPRIO_PRIO_VALUE(IOPRIO_CLASS_BE, LOWEST_IO_LEVEL));

    struct clock_steps *steps = NULL;
    for (bool last = false; !last;) {
        struct store_settings settings;
        last = wait_for_round(publisher, &settings);
        steps =
            steps ?: clock_steps_new(publisher->catalog, publisher->directory, settings.retain_ns);
        fit_to_disk(publisher, &settings);
        GError *problem = NULL;
        /* First, since an incident is made from windows that this round may retire. */
        g_autoptr(GError) of_incidents = NULL;
        incidents_tend(publisher->incidents, settings.retain_bytes / INCIDENTS_SHARE,
                       clock_steps_expiry(steps, settings.retain_ns), &of_incidents);
        settings.retain_bytes -= MIN(incidents_count(publisher->incidents).bytes,
                                     settings.retain_bytes / INCIDENTS_SHARE);
        publish_all(publisher, settings.compress, &problem);
        enforce_retention(publisher, &settings, clock_steps_expiry(steps, settings.retain_ns),
                          &problem);
        malloc_trim(0);

        g_mutex_lock(&publisher->lock);
        g_clear_error(&publisher->problem);
        publisher->problem = problem ?: g_steal_pointer(&of_incidents);
        g_mutex_unlock(&publisher->lock);
    }
    clock_steps_free(steps);
    return NULL;
}

struct publisher *publisher_start(const struct directory *directory, struct catalog *catalog,
                                  struct incidents *incidents,
                                  const struct store_settings *settings)
{
    struct publisher *publisher = g_new0(struct publisher, 1);
    publisher->directory = directory;
    publisher->catalog = catalog;
    publisher->incidents = incidents;
    publisher->disk_bytes = directory_space(directory).size;
    g_mutex_init(&publisher->lock);
    g_cond_init(&publisher->changed);
    publisher_configure(publisher, settings);
    publisher->thread = disk_thread_start(run, publisher);
    return publisher;
}

bool publisher_stop(struct publisher *publisher)
{
    g_mutex_lock(&publisher->lock);
    publisher->stopping = true;
    g_mutex_unlock(&publisher->lock);
    publisher_wake(publisher);
    if (!disk_thread_join(publisher->thread))
        return false;
    g_clear_error(&publisher->problem);
    g_cond_clear(&publisher->changed);
    g_mutex_clear(&publisher->lock);
    g_free(publisher);
    return true;
}

void publisher_wake(struct publisher *publisher)
{
    g_mutex_lock(&publisher->lock);
    publisher->woken = true;
    g_cond_signal(&publisher->changed);
    g_mutex_unlock(&publisher->lock);
}

void publisher_configure(struct publisher *publisher, const struct store_settings *settings)
{
    g_mutex_lock(&publisher->lock);
    publisher->settings = *settings;
    g_mutex_unlock(&publisher->lock);
    publisher_wake(publisher);
}

void publisher_status(struct publisher *publisher, struct store_status *status)
{
    g_mutex_lock(&publisher->lock);
    status->retain_bytes = retain_bytes(publisher);
    if (publisher->problem && !status->problem)
        status->problem = g_strdup(publisher->problem->message);
    g_mutex_unlock(&publisher->lock);
}
