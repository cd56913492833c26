/* A window as the store remembers it, and its files on the disk. */
#pragma once

#include "base/clock.h"
#include "store/directory.h"

enum window_state {
    WINDOW_OPEN,
    WINDOW_HELD, /* ended, but not all on the disk yet */
    WINDOW_ENDED,
    WINDOW_LEFT_OVER, /* unpublished, from an earlier run */
    WINDOW_PUBLISHED,
    WINDOW_GONE,
};

struct window {
    uint64_t number;
    struct window_name name;
    int64_t end_ns; /* wall clock */
    uint64_t recording_bytes;
    uint64_t text_bytes; /* with the meta file */
    enum window_state state;
    bool has_recording;
    bool cut_short; /* its last flushes were dropped */
};

static inline bool window_is_being_saved(const struct window *window)
{
    return window->state == WINDOW_OPEN || window->state == WINDOW_HELD;
}

static inline bool window_awaits_publishing(const struct window *window)
{
    return window->state == WINDOW_ENDED || window->state == WINDOW_LEFT_OVER;
}

/* It counts from the whole second in its name, and has no end while it is open. */
static inline bool window_overlaps(const struct window *window, int64_t since_ns, int64_t until_ns)
{
    return window->has_recording && window->name.second * NS_PER_S <= until_ns &&
           (window->end_ns >= since_ns || window->state == WINDOW_OPEN);
}

/*
 * The windows that have files in the directory, oldest first and without numbers. No file is
 * opened: a name gives the start, and the recording's modification time the end.
 */
GArray *window_list(const struct directory *directory, GError **error);
/* Updates the sizes from the disk. */
void window_measure(const struct directory *directory, struct window *window);

enum window_part {
    PART_WORK_TEXT,
    PART_TEXT, /* with the meta file */
    PART_ALL,
};

bool window_remove(const struct directory *directory, struct window_name name,
                   enum window_part part, GError **error);
