/*
 * Copies views into one new recording, with the definitions that they need. The views are of one
 * boot, oldest first, and do not overlap. The header is that of the first.
 */
#pragma once

#include "analysis/view.h"

typedef struct rec_copy rec_copy_t;

/*
 * Borrows fd, an empty file. With an extra_hz, the second clock's samples take the place of the
 * usual ones; otherwise they are left out.
 */
struct rec_copy *rec_copy_new(int fd, uint32_t extra_hz);
void rec_copy_free(struct rec_copy *copy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rec_copy_t, rec_copy_free)

/* Of the event batches, which may be NULL, those of the view's window are copied with it. */
void rec_copy_add(struct rec_copy *copy, const struct view *view, const GPtrArray *batches);
/* Seals the file. Fails if a write did, or with ENODATA if the views covered no time. */
bool rec_copy_finish(struct rec_copy *copy, GError **error);
