/* Names recorded code afterwards, from the files of --debug-dir that have its build id. */
#pragma once

#include "recording/reader.h"

struct debug_dir;

/* Borrows the paths. Fails if one is no readable directory. */
struct debug_dir *debug_dir_new(char *const *paths, GError **error);
void debug_dir_free(struct debug_dir *debug);

/* The new names last until debug_dir_free(). */
void debug_dir_name(struct debug_dir *debug, struct recording *recording);
/* Says so if it was of no use. */
void debug_dir_say(const struct debug_dir *debug);
