#pragma once

#include <unistd.h>

static inline void close_fd(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* Closes a descriptor when it goes out of scope, unless g_steal_fd() took it. */
#define auto_fd __attribute__((cleanup(close_fd)))
