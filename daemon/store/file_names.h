/* The kinds of file that a window has, and their names. */
#pragma once

#include <glib.h>
#include <stdio.h>

#include "recording/reader.h"

struct file_kind {
    const char *suffix;
    /* Only for the text files, which are made from the recording and may be compressed. */
    void (*export)(struct recording *recording, FILE *out);
    bool (*applies)(const struct rec_header *header); /* NULL: to every window */
};

/* Indexes in file_kinds, which ends with a NULL suffix. */
enum {
    FILE_META,
    FILE_RECORDING,
    FILE_FIRST_TEXT,
};

extern const struct file_kind file_kinds[];

/* What the files of a window have in common. It has no padding. */
struct window_name {
    int64_t second; /* of the wall clock */
    GQuark host;
    uint32_t counter; /* from 1, which is not spelled out */
};

enum file_form {
    FORM_PLAIN = 0,
    FORM_GZIP = 1,
    FORM_WORK = 2, /* in progress: with a dot in front */
    FORM_COUNT = 4,
};

struct file_name {
    char text[160];
};

struct window_name window_name_new(const char *host, int64_t start_ns);

bool file_has_form(int kind, int form);
struct file_name file_name(struct window_name window, int kind, int form);
/* False unless file_name() can return exactly this text. */
bool file_name_parse(const char *text, struct window_name *window, int *kind, int *form);
