/* The secret that the server asks for. It is never in a message. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct credentials {
    char *header; /* the Authorization line; NULL if there are none */
    char *secret, *encoded;
};

/* The file holds USER:PASSWORD, or a bearer token. */
bool credentials_read(struct credentials *credentials, const char *path, GError **error);
void credentials_clear(struct credentials *credentials);

/* Takes them out of what a server said. */
void credentials_hide(const struct credentials *credentials, GString *text);
