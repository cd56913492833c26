/* What every format of profctl snapshot implements. */
#pragma once

#include <stdio.h>

#include "analysis/caveats.h"
#include "analysis/profile.h"
#include "analysis/stack_time.h"

struct export_options {
    enum stack_kind kind;
    enum grouping grouping;
    const struct caveats *caveats; /* complete by the time of finish() */
};

struct exporter {
    void *(*new)(const struct export_options *options, GError **error);
    /* Views come oldest first. */
    void (*add)(void *export, const struct view *view);
    bool (*is_empty)(const void *export);
    /* Errors in writing are left in the stream. */
    bool (*finish)(void *export, struct range covered, FILE *out, GError **error);
    void (*free)(void *export);
};
