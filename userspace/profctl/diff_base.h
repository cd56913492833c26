/* What profctl diff compares with: its own selection, but for what the --base options change. */
#pragma once

#include "profctl/query.h"

/* All zeros before diff_base_add_options(). */
typedef struct diff_base {
    char *since, *until, *at;
    char **pid_words, **from;
    GArray *pids;
    struct range range; /* an end that was not given is as in RANGE_ALL */
} diff_base_t;

void diff_base_clear(struct diff_base *base);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(diff_base_t, diff_base_clear)

void diff_base_add_options(struct diff_base *base, GOptionContext *context);
/* After the options are parsed. A failure is wrong usage. */
bool diff_base_parse(struct diff_base *base, GError **error);

/* current must have run. The result borrows from both, and is not to be cleared. */
struct query diff_base_query(const struct diff_base *base, const struct query *current);
