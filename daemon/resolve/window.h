/* The open window: its recording, and the counts that go with it. */
#pragma once

#include "capture/batch.h"
#include "store/store.h"

struct window {
    struct store *store;
    struct rec_writer *writer; /* NULL between windows */
    uint64_t start_ns;
    struct health unflushed, flushed;
    struct health unrecorded; /* of failed flushes; it goes into the next that succeeds */
};

void window_begin(struct window *window, const struct window_settings *settings);
/* Returns what was counted since the last flush. What could not be written is counted as lost. */
struct health window_flush(struct window *window, uint64_t until_ns);
/* Follows a flush. */
void window_end(struct window *window, uint64_t end_ns);
