/* Turns a window's work file into its rotated files. */
#pragma once

#include "store/window.h"

/*
 * Does what is still to do, so it can follow a failure or a crash at any step. Updates the window's
 * end and state: it is gone if nothing was recorded, and still waits after most failures.
 */
bool publish_window(const struct directory *directory, struct window *window, bool compress,
                    GError **error);
/* The same, with the trigger in the meta file and no text files. The caller clears up a failure. */
bool publish_incident(const struct directory *directory, struct window *window,
                      struct json_object *trigger, GError **error);
