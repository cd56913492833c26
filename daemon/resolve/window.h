/* The open window: its recording, and the counts that go with it. */
#pragma once

#include "capture/batch.h"
#include "store/store.h"

struct window {
    struct store *store;
    struct rec_writer *writer; /* NULL between windows */
    uint64_t start_ns;
    struct health unflushed, recorded;
    struct health withdrawn; /* once counted as kept, but dropped since */
};

void window_begin(struct window *window, const struct window_settings *settings);
/* store_make_room(). The counts of dropped windows pass to this one, with what they kept as lost.
 */
bool window_make_room(struct window *window, uint64_t bytes);
/* Returns what was counted since the last flush. */
struct health window_flush(struct window *window, uint64_t until_ns);
/* Follows a flush. */
void window_end(struct window *window, uint64_t end_ns);
