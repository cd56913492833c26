#include "store/catalog.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/intern.h"
#include "base/order.h"

struct catalog {
    GMutex lock;
    GArray *windows; /* by rising number */
    uint64_t last_number;
    uint64_t latest; /* the last window to end */
};

#define LOCKED(catalog) \
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&(catalog)->lock)

static struct window *window_at(const struct catalog *catalog, unsigned place)
{
    return &g_array_index(catalog->windows, struct window, place);
}

struct catalog *catalog_new(GArray *windows)
{
    struct catalog *catalog = g_new0(struct catalog, 1);
    g_mutex_init(&catalog->lock);
    catalog->windows = windows;
    for (unsigned i = 0; i < windows->len; i++)
        window_at(catalog, i)->number = ++catalog->last_number;
    catalog->latest = catalog->last_number;
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    g_array_unref(catalog->windows);
    g_mutex_clear(&catalog->lock);
    g_free(catalog);
}

static int by_number(const void *number, const void *window)
{
    return order_of(*(const uint64_t *)number, ((const struct window *)window)->number);
}

static struct window *numbered(const struct catalog *catalog, uint64_t number)
{
    if (!catalog->windows->len)
        return NULL;
    return bsearch(&number, catalog->windows->data, catalog->windows->len, sizeof(struct window),
                   by_number);
}

static void drop_gone(struct catalog *catalog)
{
    unsigned kept = 0;
    for (unsigned i = 0; i < catalog->windows->len; i++)
        if (window_at(catalog, i)->state != WINDOW_GONE)
            *window_at(catalog, kept++) = *window_at(catalog, i);
    g_array_set_size(catalog->windows, kept);
}

static void append(struct catalog *catalog, struct window *window)
{
    window->number = ++catalog->last_number;
    g_array_append_vals(catalog->windows, window, 1);
}

void catalog_add(struct catalog *catalog, struct window *window)
{
    LOCKED(catalog);
    append(catalog, window);
}

void catalog_update(struct catalog *catalog, const struct window *window)
{
    LOCKED(catalog);
    *numbered(catalog, window->number) = *window;
    if (window->state == WINDOW_ENDED)
        catalog->latest = MAX(catalog->latest, window->number);
    if (window->state == WINDOW_GONE)
        drop_gone(catalog);
}

bool catalog_get(struct catalog *catalog, uint64_t number, struct window *window)
{
    LOCKED(catalog);
    const struct window *found = numbered(catalog, number);
    if (found)
        *window = *found;
    return found != NULL;
}

bool catalog_next_unpublished(struct catalog *catalog, struct window *window)
{
    LOCKED(catalog);
    for (unsigned i = 0; i < catalog->windows->len; i++) {
        const struct window *next = window_at(catalog, i);
        if (next->number > window->number && window_awaits_publishing(next)) {
            *window = *next;
            return true;
        }
    }
    return false;
}

static bool earlier_has_name(struct catalog *catalog, uint64_t number, struct window_name name)
{
    LOCKED(catalog);
    for (unsigned i = 0; i < catalog->windows->len && window_at(catalog, i)->number < number; i++)
        if (memcmp(&window_at(catalog, i)->name, &name, sizeof(name)) == 0)
            return true;
    return false;
}

struct window_name catalog_free_name(struct catalog *catalog, const struct directory *directory,
                                     const struct window *window)
{
    struct window_name name = window->name;
    while (earlier_has_name(catalog, window->number, name) || directory_has_window(directory, name))
        name.counter++;
    return name;
}

static void take_sizes(struct window *window, const struct window *listed)
{
    window->recording_bytes = listed->recording_bytes;
    window->text_bytes = listed->text_bytes;
    window->has_recording = listed->has_recording;
}

void catalog_reconcile(struct catalog *catalog, const GArray *listed)
{
    const struct window *on_disk = (const struct window *)listed->data;
    g_autoptr(intern_t) names = intern_new(sizeof(struct window_name));
    for (unsigned i = 0; i < listed->len; i++)
        intern_add(names, &on_disk[i].name);
    g_autofree bool *known = g_new0(bool, listed->len + 1);

    LOCKED(catalog);
    for (unsigned i = 0; i < catalog->windows->len; i++) {
        struct window *window = window_at(catalog, i);
        uint32_t found = intern_find(names, &window->name);
        known[found] = true;
        if (window->state == WINDOW_PUBLISHED && found)
            take_sizes(window, &on_disk[found - 1]);
        else if (window->state == WINDOW_PUBLISHED)
            window->state = WINDOW_GONE;
    }
    drop_gone(catalog);
    /* They were copied in, or could not be removed when they were retired. */
    for (unsigned i = 0; i < listed->len; i++) {
        struct window window = on_disk[i];
        if (!known[i + 1])
            append(catalog, &window);
    }
}

GArray *catalog_retire(struct catalog *catalog, uint64_t bytes, struct expiry expiry)
{
    LOCKED(catalog);
    const struct retention_limits limits = {bytes, expiry.age_ns, expiry.now_ns, catalog->latest};
    GArray *removals = retention_plan(catalog->windows, &limits);
    for (unsigned i = 0; i < removals->len; i++) {
        const struct removal *removal = &g_array_index(removals, struct removal, i);
        struct window *window = numbered(catalog, removal->number);
        window->text_bytes = 0;
        if (removal->part == PART_ALL || !window->has_recording)
            window->state = WINDOW_GONE;
    }
    drop_gone(catalog);
    return removals;
}

GArray *catalog_find(struct catalog *catalog, int64_t since_ns, int64_t until_ns)
{
    GArray *numbers = g_array_new(false, false, sizeof(uint64_t));
    LOCKED(catalog);
    for (unsigned i = 0; i < catalog->windows->len; i++) {
        const struct window *window = window_at(catalog, i);
        if (window_overlaps(window, since_ns, until_ns))
            g_array_append_val(numbers, window->number);
    }
    return numbers;
}

static int open_recording(const struct directory *directory, struct window_name name, int form)
{
    int fd = directory_open_file(directory, file_name(name, FILE_RECORDING, form), O_RDONLY);
    return fd < 0 ? -errno : fd;
}

int catalog_open(struct catalog *catalog, const struct directory *directory, uint64_t number)
{
    struct window window;
    if (!catalog_get(catalog, number, &window))
        return -ENOENT;
    /* In the order of the rename, which may come in between. */
    int fd = open_recording(directory, window.name, FORM_WORK);
    return fd == -ENOENT ? open_recording(directory, window.name, FORM_PLAIN) : fd;
}

struct store_status catalog_status(struct catalog *catalog)
{
    LOCKED(catalog);
    struct store_status status = {.bytes = retention_total_bytes(catalog->windows)};
    for (unsigned i = 0; i < catalog->windows->len; i++) {
        const struct window *window = window_at(catalog, i);
        int64_t start_ns = window->name.second * NS_PER_S;
        status.unpublished += window_awaits_publishing(window) || window->state == WINDOW_HELD;
        if (window->has_recording && (!status.windows++ || start_ns < status.oldest_ns))
            status.oldest_ns = start_ns;
    }
    return status;
}
