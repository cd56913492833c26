#include "store/clock_steps.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/host.h"
#include "recording/reader.h"

/* The wall clock was this far ahead of CLOCK_BOOTTIME, up to that time on the latter. */
struct setting {
    int64_t offset_ns, until_ns;
};

struct clock_steps {
    int64_t offset_ns; /* at the last look */
    GArray *settings;  /* only those that no later one is as low as */
};

static void remember(struct clock_steps *steps, struct setting setting)
{
    for (unsigned i = steps->settings->len; i-- > 0;) {
        struct setting known = g_array_index(steps->settings, struct setting, i);
        if (known.offset_ns <= setting.offset_ns && known.until_ns >= setting.until_ns)
            return;
        if (known.offset_ns >= setting.offset_ns && known.until_ns <= setting.until_ns)
            g_array_remove_index_fast(steps->settings, i);
    }
    g_array_append_val(steps->settings, setting);
}

static void learn_from(struct clock_steps *steps, int fd, const char *boot_id)
{
    g_autoptr(recording_t) recording = fd < 0 ? NULL : recording_open(fd, "", NULL);
    const struct rec_header *header = recording ? recording_header(recording) : NULL;
    if (header && g_strcmp0(header->boot_id, boot_id) == 0)
        remember(steps, (struct setting){header->realtime_offset_ns - header->boottime_offset_ns,
                                         (int64_t)recording_end_ns(recording) +
                                             header->boottime_offset_ns});
}

struct clock_steps *clock_steps_new(struct catalog *catalog, const struct directory *directory,
                                    uint64_t retain_ns)
{
    struct clock_steps *steps = g_new(struct clock_steps, 1);
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    *steps = (struct clock_steps){now_ns - clock_ns(CLOCK_BOOTTIME), array_of(struct setting)};
    g_autofree char *boot_id = host_boot_id();
    g_autoptr(GArray) expired = catalog_find(catalog, INT64_MIN, now_ns - (int64_t)retain_ns);
    array_each (uint64_t, number, expired) {
        auto_fd int fd = catalog_open(catalog, directory, *number);
        learn_from(steps, fd, boot_id);
    }
    return steps;
}

void clock_steps_free(struct clock_steps *steps)
{
    g_array_unref(steps->settings);
    g_free(steps);
}

struct expiry clock_steps_expiry(struct clock_steps *steps, uint64_t retain_ns)
{
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    int64_t boottime_ns = clock_ns(CLOCK_BOOTTIME);
    remember(steps, (struct setting){steps->offset_ns, boottime_ns});
    int64_t lowest_ns = steps->offset_ns = now_ns - boottime_ns;
    for (unsigned i = steps->settings->len; i-- > 0;) {
        struct setting known = g_array_index(steps->settings, struct setting, i);
        if (known.until_ns < boottime_ns - (int64_t)retain_ns)
            g_array_remove_index_fast(steps->settings, i);
        else
            lowest_ns = MIN(lowest_ns, known.offset_ns);
    }
    return (struct expiry){now_ns,
                           MIN((__int128)retain_ns + steps->offset_ns - lowest_ns, INT64_MAX)};
}
