/*
 * Holds the open window's flushes in memory, and has the thread that takes them to the disk. Ended
 * windows stay until they are all there, so no caller depends on the disk. Safe to call from any
 * thread.
 */
#pragma once

#include "store/catalog.h"

struct saver;

/* Borrows both. It calls on_change when a window is ready to publish, or writing fails or works. */
struct saver *saver_start(const struct directory *directory, struct catalog *catalog,
                          void on_change(void *context), void *context);
/* Waits for one last try. False if the disk hangs: the thread then still uses what it borrowed. */
bool saver_stop(struct saver *saver);
void saver_free(struct saver *saver);

void saver_begin_window(struct saver *saver, struct window_name name);
/* Takes the piece. With it, the window reaches to end_ns of the wall clock and has that health. */
void saver_add(struct saver *saver, GBytes *piece, int64_t end_ns, const struct health *health);
void saver_end_window(struct saver *saver);
/* As store_make_room(). */
bool saver_make_room(struct saver *saver, uint64_t bytes, struct health *dropped);

/* A descriptor of a copy, or a negative errno: -ENOENT unless memory has the whole window. */
int saver_copy_window(struct saver *saver, uint64_t number);
/* The same, but turns to the disk for any other window, and may wait for it. */
int saver_open_window(struct saver *saver, uint64_t number);

/* Why flushes do not reach the disk now, or NULL. The caller frees it. */
char *saver_problem(struct saver *saver);
