/* The control socket's place in the filesystem. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct listener {
    int fd; /* listening, and non-blocking */
    char *path;
    int file_fd; /* O_PATH */
};

/* Replaces a socket that nobody listens on, and nothing else. */
bool listener_open(struct listener *listener, const char *path, GError **error);
/* Root, profd's own user and the socket's group, whatever the socket's mode has become. */
bool listener_admits(const struct listener *listener, int connection);
/* Also after a failed open. Removes the socket, unless another file has taken its place. */
void listener_close(struct listener *listener);
