/* A profd that serves one command, and ends with it. */
#pragma once

#include <glib.h>

typedef struct private_profd {
    /* A child that runs it, and ends it and removes its files when line closes, even by a kill. */
    GPid keeper;
    int line;
    char *socket;
} private_profd_t;

/* Returns once it is sampling. It reads no configuration file; flags ends with NULL. */
struct private_profd *private_profd_start(const char *const *flags, GError **error);
/* Stops it, and removes its files. */
void private_profd_free(struct private_profd *profd);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(private_profd_t, private_profd_free)
