/*
 * The directory of incidents, which is made when the first is saved. Its files are named and
 * published as a window's are. Safe to call from any thread, but for incidents_tend().
 */
#pragma once

#include "store/saver.h"

struct incidents;

/* Borrows the directory, catalog and saver of the windows. */
struct incidents *incidents_new(const struct directory *parent, struct catalog *windows,
                                struct saver *saver);
void incidents_free(struct incidents *incidents);

/* Takes it. If the one before is still waiting for its turn, this one fails. */
void incidents_offer(struct incidents *incidents, struct incident *incident);
bool incidents_have_unsaved(struct incidents *incidents);
/* The publisher's part: saves what was offered, and removes the oldest to stay within the limits.
 */
bool incidents_tend(struct incidents *incidents, uint64_t retain_bytes, struct expiry expiry,
                    GError **error);

/* As store_find_windows() and store_open_window(). */
GArray *incidents_find(struct incidents *incidents, int64_t since_ns, int64_t until_ns);
int incidents_open(struct incidents *incidents, uint64_t number, bool meta);

struct incident_counts incidents_count(struct incidents *incidents);
