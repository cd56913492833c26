/* The control socket's place in the filesystem. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/stat.h>

struct listener {
    int fd; /* listening, and non-blocking */
    char *path;
    struct stat file;
};

/* Replaces a socket that nobody listens on, and nothing else. */
bool listener_open(struct listener *listener, const char *path, GError **error);
/* Also after a failed open. Removes the socket, unless another file has taken its place. */
void listener_close(struct listener *listener);
