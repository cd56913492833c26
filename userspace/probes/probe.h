/* The places that a probe's spelling stands for, and attaching a program to them. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "probe_filter.h"

/* Each takes the kernel a while to set and to remove. */
enum {
    PROBE_SITES_MAX = 256
};

enum probe_kind {
    PROBE_KERNEL,
    PROBE_TRACEPOINT,
    PROBE_USER,
    PROBE_USDT
};

struct probe_site {
    char *name;
    uint64_t place; /* a tracepoint's id, or an offset in the file */
    uint64_t semaphore_offset;
};

typedef struct probe {
    enum probe_kind kind;
    char *scope;    /* a tracepoint's category, or a library */
    char *provider; /* of a USDT probe; NULL for any */
    GRegex *pattern;
    char *file; /* the library's, once it is found */
    GArray *sites;
    size_t matches; /* it may be more than the sites that were kept */
    GArray *fds;
} probe_t;

/* FUNCTION, p::FUNCTION, t:CATEGORY:EVENT, [p:]LIBRARY:FUNCTION or u:LIBRARY:[PROVIDER:]NAME. */
struct probe *probe_parse(const char *spelling, bool is_regex, GError **error);
void probe_free(struct probe *probe);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(probe_t, probe_free)

/* Fails if nothing matches, or too much. A library is first sought among those of pid, if not 0. */
bool probe_find_sites(struct probe *probe, uint32_t pid, GError **error);

/* Until the probe is freed. Sites that the kernel refuses are named in refused, unless all are. */
bool probe_attach(struct probe *probe, int program_fd, union probe_filter filter,
                  GPtrArray *refused, GError **error);
