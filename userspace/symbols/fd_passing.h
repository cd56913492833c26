/* A message on a Unix socket, with at most one descriptor. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Never waits. Sends fd along unless it is -1, and returns whether all of the data went. */
bool send_with_fd(int socket, const void *data, size_t size, int fd);
/* As recv(). Sets *fd if one came. */
ssize_t receive_with_fd(int socket, void *data, size_t size, int *fd);
