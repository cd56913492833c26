/* The one table of settings behind the configuration files, the flags, the help and reloading. */
#pragma once

#include "config/config.h"

struct key_type;

struct key {
    const char *name;
    const struct key_type *type;
    size_t offset;        /* in struct config */
    const char *fallback; /* the default, as a file would spell it */
    uint64_t min, max;
    uint64_t (*automatic)(void); /* where set, the key also takes "auto", which means this */
    bool reloads;
    const char *help;
};

/* Ends with an empty row. */
extern const struct key config_keys[];

/* Takes any letter case, and underscores for hyphens. NULL if there is no such key. */
const struct key *key_find(const char *name);
/* The name of every key, each after prefix, with commas between. */
char *key_names(const char *prefix);

/* Replaces the value, or adds to a list. The error says what is allowed, but not which key. */
bool key_set(const struct key *key, struct config *config, const char *text, GError **error);
/* Sets the default. */
void key_reset(const struct key *key, struct config *config);
void key_release(const struct key *key, struct config *config);
/* The key's lines in a configuration file. */
char *key_describe(const struct key *key, const struct config *config);
/* Only for keys that reload, which own no memory. */
void key_copy(const struct key *key, struct config *to, const struct config *from);

const char *key_placeholder(const struct key *key);
char *key_allowed(const struct key *key);
