/* Opening what a profiled process, or anyone who shares its /tmp, may have put in place. */
#pragma once

#include <sys/stat.h>

/* An O_PATH descriptor, or -1. No link leads out of root_fd, and a last one is not followed. */
int path_in_root(int root_fd, const char *path, struct stat *status);

/* Why this is not a plain file of uid's own, or NULL if it is. */
const char *owned_file_refusal(const struct stat *status, uid_t uid);

/* Opens for reading the regular file behind an O_PATH descriptor. */
int reopen_for_reading(int path_fd);
