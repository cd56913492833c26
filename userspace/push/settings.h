/* The settings of profctl push: the defaults, then its file, then the options. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum push_key {
    PUSH_URL,
    PUSH_CREDENTIALS_FILE,
    PUSH_CA_FILE,
    PUSH_TENANT,
    PUSH_SERVICE,
    PUSH_FROM,
    PUSH_STATE_DIR,
    PUSH_MAX_AGE,
    PUSH_RETRY_FOR,
    PUSH_KEYS
};

typedef struct push_settings {
    char *text[PUSH_KEYS]; /* NULL where there is no value */
    uint64_t max_age_ns, retry_ns;
    gboolean json;
} push_settings_t;

/* Exits after --help. */
bool push_settings_load(struct push_settings *settings, char **argv, GError **error);
void push_settings_clear(struct push_settings *settings);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(push_settings_t, push_settings_clear)

/* What Pyroscope's syntax for a profile's name allows in a label's value. */
#define PUSH_NAME_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-"
