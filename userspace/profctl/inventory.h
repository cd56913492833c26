/* The recordings that there are, in files or with the daemon, and what each covers. */
#pragma once

#include "analysis/view.h"
#include "base/json_fields.h"

struct holding {
    char *path;
    const char *socket; /* NULL for a file; else the daemon opens it, by its number */
    uint64_t number;
    bool incident, partial;
    const char *host, *boot_id; /* interned */
    uint64_t start_ns, end_ns;
    struct range span;
    uint64_t bytes, samples, lost_samples, lost_events;
    char *damage;
};

/*
 * Each returns struct holding, in no order. A directory stands for its recordings and incidents;
 * those of them that cannot be read are added to left_out, as messages.
 */
GArray *inventory_of_files(char *const *paths, GPtrArray *left_out, GError **error);
GArray *inventory_of_daemon(const char *socket, struct range range, GPtrArray *left_out,
                            GError **error);

/* A recording with its descriptor. */
typedef struct opened {
    int fd;
    struct recording *recording;
} opened_t;

void opened_free(struct opened *opened);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(opened_t, opened_free)

/* Fails with ENOENT if it has been retired or renamed since. */
struct opened *holding_open(const struct holding *holding, GError **error);
/* NULL if it has no readable meta file. */
json_object *holding_read_meta(const struct holding *holding);

static inline bool holding_overlaps(const struct holding *holding, struct range range)
{
    return holding->span.since_ns < range.until_ns && holding->span.until_ns >= range.since_ns;
}
