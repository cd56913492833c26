/*
 * The directory of rotated files: the open window's recording, the publishing of finished windows,
 * and retention. Threads of its own use the disk. Safe to call from any thread.
 */
#pragma once

#include <glib.h>

#include "recording/writer.h"
#include "store/incident.h"

struct store;

struct store_settings {
    uint64_t retain_bytes; /* 0: 5% of the filesystem, at most 10 GiB */
    uint64_t retain_ns;
    bool compress;
};

/* Creates and locks the directory, and publishes in the background what a crash left in it. */
struct store *store_open(const char *dir, const struct store_settings *settings, GError **error);
/*
 * Ends the open window, and waits until every window is published or has failed once more. It gives
 * up on a disk that hangs, and then returns false: a thread still runs.
 */
bool store_close(struct store *store);
void store_configure(struct store *store, const struct store_settings *settings);

/*
 * One window is open at a time, and belongs to the thread that began it. None of these four waits
 * for the disk or fails: flushes stay in memory until they are on it.
 */
struct rec_writer *store_begin_window(struct store *store, const struct rec_header *header);
/* As rec_writer_flush(). */
void store_flush(struct store *store, uint64_t until_ns, const struct health *health);
/*
 * Keeps the flushes in memory within so many bytes. While the disk fails or is behind, the oldest
 * ended windows go, and what they had counted is added to dropped. Returns whether the open window
 * should end early.
 */
bool store_make_room(struct store *store, uint64_t bytes, struct health *dropped);
/* Frees the writer and queues the window, as last flushed, to be published. */
void store_end_window(struct store *store);

/*
 * The windows, open one included, that overlap a wall-clock range: their numbers (uint64_t), oldest
 * first. A window counts from the whole second in its name, and the open one has no end.
 */
GArray *store_find_windows(struct store *store, int64_t since_ns, int64_t until_ns);
/*
 * A descriptor for reading a window's recording, or a negative errno: -ENOENT once it is retired,
 * and -ETIMEDOUT if the disk does not answer within a second. For one thread at a time.
 */
int store_open_window(struct store *store, uint64_t number);

/* Takes it, and does not wait. Its windows must have been flushed past its end. */
void store_save_incident(struct store *store, struct incident *incident);
/* As for windows. An incident has a meta file too, which names its trigger. */
GArray *store_find_incidents(struct store *store, int64_t since_ns, int64_t until_ns);
int store_open_incident(struct store *store, uint64_t number, bool meta);

struct incident_counts {
    uint64_t saved, failed; /* since the start */
    uint64_t kept, bytes;
};

struct store_status {
    struct incident_counts incidents;
    uint64_t windows, bytes, retain_bytes;
    int64_t oldest_ns; /* wall clock; 0 if there is no window */
    uint64_t unpublished;
    char *problem; /* why writing or publishing fails now, or NULL; the caller frees it */
};
struct store_status store_status(struct store *store);
