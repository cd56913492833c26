/* What a finished profctl record holds, and what it lost. */
#pragma once

#include "base/json_fields.h"

struct record_facts {
    uint64_t duration_ns;
    bool extra;          /* its samples are the second clock's */
    const char *problem; /* may be NULL */
};

json_object *record_summary_new(int fd, const struct record_facts *facts, GError **error);

/* Writes the recording to path, and states the summary: on stderr, and with json on stdout too. */
bool record_save(int fd, json_object *summary, const char *path, bool json, GError **error);
