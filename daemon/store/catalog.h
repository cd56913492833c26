/* The windows in memory. Safe to call from any thread; its lock is never held during I/O. */
#pragma once

#include "store/retention.h"
#include "store/store.h"

struct catalog;

/* Takes over the result of window_list(). */
struct catalog *catalog_new(GArray *windows);
void catalog_free(struct catalog *catalog);

/* Gives the window its number. Numbers rise, and order the windows whatever the clock does. */
void catalog_add(struct catalog *catalog, struct window *window);
void catalog_update(struct catalog *catalog, const struct window *window);
bool catalog_get(struct catalog *catalog, uint64_t number, struct window *window);
/* Replaces window with the next after it that awaits publishing. */
bool catalog_next_unpublished(struct catalog *catalog, struct window *window);
/* Raises the counter until neither an earlier window nor the directory has the name. */
struct window_name catalog_free_name(struct catalog *catalog, const struct directory *directory,
                                     const struct window *window);

/* Brings the published windows in line with a new window_list(). */
void catalog_reconcile(struct catalog *catalog, const GArray *listed);
/* Forgets what retention_plan() gives, and returns that for the caller to remove. */
GArray *catalog_retire(struct catalog *catalog, uint64_t bytes, struct expiry expiry);

GArray *catalog_find(struct catalog *catalog, int64_t since_ns, int64_t until_ns);
int catalog_open(struct catalog *catalog, const struct directory *directory, uint64_t number);
/* What concerns the windows, but for retain_bytes and problem. */
struct store_status catalog_status(struct catalog *catalog);
