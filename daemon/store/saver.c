#include "store/saver.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/units.h"
#include "store/thread.h"
#include "store/work_file.h"

/* Queries cause flushes too, and must not keep the disk syncing. */
#define SYNC_PAUSE_US (500 * G_TIME_SPAN_MILLISECOND)
#define CATCH_UP_US (500 * G_TIME_SPAN_MILLISECOND)
/* A round that takes this long is behind; is reported. */
#define BEHIND_US (2 * G_TIME_SPAN_SECOND)
#define STUCK_US (5 * G_TIME_SPAN_SECOND)

enum {
    PIECE_OVERHEAD_BYTES = 96,
    MEMFD_NAME_MAX = 249,
};

struct held_window {
    struct window window;
    struct work_file file;
    GPtrArray *pieces; /* GBytes: the recording from first_offset to length */
    uint64_t first_offset, length;
    uint64_t header_length; /* which is not worth a sync of its own */
    uint64_t memory_bytes;
    struct health health, synced_health;
};

struct saver {
    const struct directory *directory;
    struct catalog *catalog;
    void (*on_change)(void *context);
    void *context;
    pthread_t thread;

    GMutex lock; /* for all below; never held during I/O */
    GCond work, progress;
    GQueue windows;                   /* struct held_window, oldest first */
    const struct held_window *saving; /* what the thread works on without the lock */
    uint64_t memory_bytes;
    int64_t round_start_us; /* 0 between rounds */
    int64_t synced_us;
    bool woken, owes_sync, stopping;
    GError *problem;
};

#define LOCKED(saver) \
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&(saver)->lock)

static GPtrArray *pieces_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
}

static GPtrArray *pieces_from(const struct held_window *held, uint64_t offset)
{
    unsigned first = held->pieces->len;
    for (uint64_t start = held->length; start > offset;)
        start -= g_bytes_get_size(held->pieces->pdata[--first]);
    GPtrArray *pieces = pieces_new();
    for (unsigned i = first; i < held->pieces->len; i++)
        g_ptr_array_add(pieces, g_bytes_ref(held->pieces->pdata[i]));
    return pieces;
}

static void forget_before(struct saver *saver, struct held_window *held, uint64_t offset)
{
    unsigned count = 0;
    while (held->first_offset < offset) {
        size_t size = g_bytes_get_size(held->pieces->pdata[count++]);
        held->first_offset += size;
        saver->memory_bytes -= size + PIECE_OVERHEAD_BYTES;
        held->memory_bytes -= size + PIECE_OVERHEAD_BYTES;
    }
    g_ptr_array_remove_range(held->pieces, 0, count);
}

/* Its file is closed, and is the publisher's from now on. */
static void release(struct saver *saver, GList *link, enum window_state state)
{
    struct held_window *held = link->data;
    held->window.state = state;
    catalog_update(saver->catalog, &held->window);
    saver->memory_bytes -= held->memory_bytes;
    g_queue_delete_link(&saver->windows, link);
    g_ptr_array_unref(held->pieces);
    g_free(held);
}

/* Gives up what is not on the disk of an ended window, and adds its counts to dropped. */
static void drop(struct saver *saver, GList *link, struct health *dropped)
{
    struct held_window *held = link->data;
    health_add(dropped, &held->health);
    health_subtract(dropped, &held->synced_health);
    held->health = held->synced_health;
    held->window.cut_short = true;
    forget_before(saver, held, held->length);
    held->first_offset = held->length = held->file.written = held->file.synced;
    if (held->file.fd < 0)
        release(saver, link, WINDOW_GONE);
}

static bool is_busy_for(const struct saver *saver, int64_t us)
{
    return saver->round_start_us && g_get_monotonic_time() - saver->round_start_us >= us;
}

/* The catalog has the name before the directory does, so a listing never finds a stranger. */
static void choose_name(struct saver *saver, struct held_window *held)
{
    struct window window = held->window;
    g_mutex_unlock(&saver->lock);
    struct window_name name = catalog_free_name(saver->catalog, saver->directory, &window);
    g_mutex_lock(&saver->lock);
    held->window.name = held->file.name = name;
    catalog_update(saver->catalog, &held->window);
}

static bool needs_sync(const struct held_window *held)
{
    return held->length > MAX(held->file.synced, held->header_length);
}

/* When a window has ended, its file is checked once more: a collector may have taken it. */
static bool has_work(const struct held_window *held)
{
    return held->length > held->file.synced || (held->length && held->window.state != WINDOW_OPEN);
}

static void write_pieces(struct saver *saver, struct held_window *held, GError **error)
{
    if (held->file.fd < 0)
        choose_name(saver, held);
    int64_t now_us = g_get_monotonic_time();
    bool sync = held->window.state != WINDOW_OPEN ||
                (needs_sync(held) && now_us - saver->synced_us >= SYNC_PAUSE_US);
    g_autoptr(GPtrArray) pieces = pieces_from(held, held->file.written);
    struct work_file file = held->file;
    const struct health health = held->health;

    g_mutex_unlock(&saver->lock);
    bool written = work_file_append(&file, saver->directory, pieces, sync, error);
    g_mutex_lock(&saver->lock);

    held->file = file;
    held->window.recording_bytes = file.disk_bytes;
    catalog_update(saver->catalog, &held->window);
    saver->owes_sync |= written && !sync && needs_sync(held);
    if (written && sync) {
        held->synced_health = health;
        saver->synced_us = now_us;
    }
}

/* Returns the next link, which may have changed meanwhile. */
static GList *hand_over(struct saver *saver, GList *link)
{
    struct work_file file = ((struct held_window *)link->data)->file;
    g_mutex_unlock(&saver->lock);
    work_file_roll_back(&file, saver->directory);
    bool exists = file.fd >= 0;
    close_fd(&file.fd);
    g_mutex_lock(&saver->lock);
    GList *next = link->next;
    release(saver, link, exists ? WINDOW_ENDED : WINDOW_GONE);
    return next;
}

/*
 * Returns whether any window was handed over. After a failure, the ended windows that have no file
 * yet are left for another round: there can be thousands.
 */
static bool save_all(struct saver *saver, GError **error)
{
    bool any = false;
    for (GList *link = saver->windows.head; link;) {
        struct held_window *held = link->data;
        saver->saving = held;
        bool has_ended = held->window.state != WINDOW_OPEN;
        if (has_work(held) && !(*error && has_ended && held->file.fd < 0))
            write_pieces(saver, held, *error ? NULL : error);
        bool is_saved = has_ended && held->file.synced == held->length;
        link = is_saved ? hand_over(saver, link) : link->next;
        any |= is_saved;
    }
    saver->saving = NULL;
    return any;
}

static void wait_for_round(struct saver *saver)
{
    while (!saver->woken) {
        if (!saver->owes_sync)
            g_cond_wait(&saver->work, &saver->lock);
        else if (!g_cond_wait_until(&saver->work, &saver->lock, saver->synced_us + SYNC_PAUSE_US))
            break;
    }
    saver->woken = saver->owes_sync = false;
}

static void *run(void *context)
{
    struct saver *saver = context;
    pthread_setname_np(pthread_self(), "profd-save");
    LOCKED(saver);
    for (bool last = false; !last;) {
        wait_for_round(saver);
        last = saver->stopping;
        saver->round_start_us = g_get_monotonic_time();
        GError *problem = NULL;
        if (save_all(saver, &problem) || !problem != !saver->problem)
            saver->on_change(saver->context);
        g_clear_error(&saver->problem);
        saver->problem = problem;
        saver->round_start_us = 0;
        g_cond_broadcast(&saver->progress);
    }
    return NULL;
}

static void wake(struct saver *saver)
{
    saver->woken = true;
    g_cond_signal(&saver->work);
}

struct saver *saver_start(const struct directory *directory, struct catalog *catalog,
                          void on_change(void *context), void *context)
{
    struct saver *saver = g_new(struct saver, 1);
    *saver = (struct saver){directory, catalog, on_change, .context = context};
    g_mutex_init(&saver->lock);
    g_cond_init(&saver->work);
    g_cond_init(&saver->progress);
    saver->thread = disk_thread_start(run, saver);
    return saver;
}

static char *describe_problem(const struct saver *saver, int64_t stuck_us)
{
    if (!is_busy_for(saver, stuck_us))
        return saver->problem ? g_strdup(saver->problem->message) : NULL;
    g_autofree char *time =
        format_duration((g_get_monotonic_time() - saver->round_start_us) * NS_PER_US);
    return g_strdup_printf("writing to %s has taken %s so far; is its disk or filesystem stuck?",
                           saver->directory->path, time);
}

/* No file and no status is left to count it in. */
static void log_unsaved(const struct saver *saver)
{
    struct health lost = {0};
    for (const GList *link = saver->windows.head; link; link = link->next) {
        const struct held_window *held = link->data;
        health_add(&lost, &held->health);
        health_subtract(&lost, &held->synced_health);
    }
    g_autofree char *problem = describe_problem(saver, 0);
    if (problem)
        (void)fprintf(
            stderr, "profd: %" PRIu64 " samples and %" PRIu64 " scheduler events are lost: %s\n",
            lost.count[HEALTH_SAMPLES_TOTAL] + lost.count[HEALTH_SAMPLES_LOST_UNWRITTEN],
            lost.count[HEALTH_SCHED_EVENTS] + lost.count[HEALTH_SCHED_LOST_UNWRITTEN], problem);
}

bool saver_stop(struct saver *saver)
{
    g_mutex_lock(&saver->lock);
    saver->stopping = true;
    wake(saver);
    g_mutex_unlock(&saver->lock);
    bool stopped = disk_thread_join(saver->thread);
    LOCKED(saver);
    log_unsaved(saver);
    while (stopped && saver->windows.head)
        hand_over(saver, saver->windows.head);
    return stopped;
}

void saver_free(struct saver *saver)
{
    g_clear_error(&saver->problem);
    g_cond_clear(&saver->progress);
    g_cond_clear(&saver->work);
    g_mutex_clear(&saver->lock);
    g_free(saver);
}

void saver_begin_window(struct saver *saver, struct window_name name)
{
    struct held_window *held = g_new(struct held_window, 1);
    *held = (struct held_window){
        .window = {.name = name, .state = WINDOW_OPEN}, .file.fd = -1, .pieces = pieces_new()};
    LOCKED(saver);
    saver->memory_bytes += held->memory_bytes = sizeof(*held);
    catalog_add(saver->catalog, &held->window);
    g_queue_push_tail(&saver->windows, held);
}

void saver_add(struct saver *saver, GBytes *piece, int64_t end_ns, const struct health *health)
{
    size_t size = g_bytes_get_size(piece);
    LOCKED(saver);
    struct held_window *held = g_queue_peek_tail(&saver->windows);
    g_ptr_array_add(held->pieces, piece);
    held->header_length = held->header_length ?: size;
    held->length += size;
    held->memory_bytes += size + PIECE_OVERHEAD_BYTES;
    saver->memory_bytes += size + PIECE_OVERHEAD_BYTES;
    held->health = *health;
    held->window.end_ns = end_ns;
    held->window.has_recording = true;
    catalog_update(saver->catalog, &held->window);
    wake(saver);
}

void saver_end_window(struct saver *saver)
{
    LOCKED(saver);
    struct held_window *held = g_queue_peek_tail(&saver->windows);
    held->window.state = WINDOW_HELD;
    catalog_update(saver->catalog, &held->window);
    wake(saver);
}

bool saver_make_room(struct saver *saver, uint64_t bytes, struct health *dropped)
{
    LOCKED(saver);
    struct held_window *open = g_queue_peek_tail(&saver->windows);
    if (!saver->problem && !is_busy_for(saver, BEHIND_US)) {
        if (saver->memory_bytes > bytes)
            forget_before(saver, open, open->file.synced);
        return false;
    }
    for (GList *link = saver->windows.head, *next; link->data != open; link = next) {
        if (saver->memory_bytes <= bytes)
            break;
        next = link->next;
        struct held_window *held = link->data;
        if (held == saver->saving)
            forget_before(saver, held, held->file.synced);
        else
            drop(saver, link, dropped);
    }
    /* Queries need a window that is whole in memory, and only ended ones can be dropped. */
    return open->first_offset || open->memory_bytes > bytes / 4;
}

static const struct held_window *find(const struct saver *saver, uint64_t number)
{
    for (const GList *link = saver->windows.tail; link; link = link->prev) {
        const struct held_window *held = link->data;
        if (held->window.number <= number)
            return held->window.number == number ? held : NULL;
    }
    return NULL;
}

int saver_copy_window(struct saver *saver, uint64_t number)
{
    g_mutex_lock(&saver->lock);
    const struct held_window *held = find(saver, number);
    bool is_whole = held && held->length && !held->first_offset;
    g_autoptr(GPtrArray) pieces = is_whole ? pieces_from(held, 0) : NULL;
    struct window_name window = is_whole ? held->window.name : (struct window_name){0};
    g_mutex_unlock(&saver->lock);
    if (!pieces)
        return -ENOENT;

    /* A client learns a recording's path from its descriptor. */
    struct file_name name = file_name(window, FILE_RECORDING, FORM_WORK);
    g_autofree char *directory = g_canonicalize_filename(saver->directory->path, NULL);
    g_autofree char *path = g_build_filename(directory, name.text, NULL);
    auto_fd int fd = memfd_create(strlen(path) <= MEMFD_NAME_MAX ? path : name.text, MFD_CLOEXEC);
    return fd >= 0 && pieces_write(pieces, fd) ? g_steal_fd(&fd) : -errno;
}

static void await_writing(struct saver *saver, uint64_t number)
{
    LOCKED(saver);
    const struct held_window *held = find(saver, number);
    uint64_t length = held ? held->length : 0;
    int64_t deadline_us = g_get_monotonic_time() + CATCH_UP_US;
    while (held && held->file.written < length && !saver->problem &&
           !is_busy_for(saver, BEHIND_US) &&
           g_cond_wait_until(&saver->progress, &saver->lock, deadline_us))
        held = find(saver, number);
}

int saver_open_window(struct saver *saver, uint64_t number)
{
    int fd = saver_copy_window(saver, number);
    if (fd != -ENOENT)
        return fd;
    await_writing(saver, number);
    return catalog_open(saver->catalog, saver->directory, number);
}

char *saver_problem(struct saver *saver)
{
    LOCKED(saver);
    return describe_problem(saver, STUCK_US);
}
