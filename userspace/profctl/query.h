/* What the reading commands share: who and when a report is about, and feeding it the views. */
#pragma once

#include "analysis/caveats.h"
#include "analysis/sched_report.h"
#include "analysis/selector.h"
#include "profctl/command.h"
#include "profctl/debug_dir.h"

/* All zeros before query_parse(). */
typedef struct query {
    struct common_options options;
    char **from, **debug_paths;
    struct debug_dir *debug; /* of debug_paths, once the query has run */
    bool quiet;              /* says nothing of what it covered */
    struct selection selection;
    struct range range;
    bool has_start, has_end; /* that the user gave */
    bool around;             /* the range is that of --at */
    uint64_t duration_ns;    /* if set, the range starts when the query runs */
    uint32_t hz;             /* if set, the rate that is asked for meanwhile */
    struct range covered;    /* after it has run */
    uint64_t covered_ns;     /* of that, without the gaps */
} query_t;

void query_clear(struct query *query);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(query_t, query_clear)

/* Parses the command's own options too. A failure is wrong usage. */
bool query_parse(struct query *query, GOptionContext *context, char **argv, GError **error);

/* For commands with further options of these kinds. */
bool parse_ids(const char *option, char **lists, GArray **ids, GError **error);
bool check_from(char **from, const struct common_options *options, GError **error);
bool parse_hz(const char *text, uint32_t *hz, GError **error); /* text may be NULL */
/* prefix is what the options start with. An end that is not given stays as it is. */
bool parse_range(const char *prefix, const char *since, const char *until, const char *at,
                 struct range *range, GError **error);

/* Something that is made from the stacks of the selected views. */
struct query_consumer {
    void (*add)(void *context, const struct view *view);
    bool (*is_empty)(const void *context);
    void *context;
    bool scheduling;         /* it is about threads' time more than their samples */
    bool events;             /* it wants the scheduler's too */
    struct caveats *caveats; /* if set, is filled */
    bool summed;             /* it reads summaries where it can, so these are what to load ahead */
};

/* Each says on stderr what was covered, and what the user should know about it. */
bool query_views(struct query *query, const struct query_consumer *consumer, GError **error);
bool query_profile(struct query *query, struct profile *profile, GError **error);
bool query_sched(struct query *query, struct sched_report *report, GError **error);
