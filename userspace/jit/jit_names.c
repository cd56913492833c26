#include "jit/jit_names.h"

#include <errno.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/fd.h"
#include "base/owned_file.h"
#include "jit/jitdump.h"
#include "jit/perf_map.h"

/*
 * Work is counted in bytes read; a megabyte takes one or two milliseconds. A process starts with
 * enough credit for a very large file, and one that keeps rewriting it then gets a trickle. Only
 * the head start may be spent at one go, since a sample that is written cannot be named later.
 */
enum {
    MEGABYTE = 1024 * 1024,
    WORK_PER_CALL = 4 * MEGABYTE,
    WORK_PER_REFRESH = 64 * MEGABYTE,
    WORK_KEPT_FOR_GROWTH = 8 * MEGABYTE,
    WORK_PER_MS = 16 * 1024,
    WORK_CREDIT = 768 * MEGABYTE,
    WORK_HEAD_START = 768 * MEGABYTE,
};

struct jit_names {
    struct jit_owner owner;
    uint64_t memory_bytes;
    char map_path[32];

    struct perf_map *map;
    struct jitdump *dump;
    const char *map_refusal, *dump_refusal;

    int64_t head_start, credit, credited_ns;
    int64_t work_until_refresh;

    const char *described;
    char problem[192];
};

struct jit_names *jit_names_new(const struct jit_owner *owner, uint64_t memory_bytes)
{
    struct jit_names *names = g_new0(struct jit_names, 1);
    names->owner = *owner;
    names->memory_bytes = memory_bytes;
    names->head_start = WORK_HEAD_START;
    names->credit = WORK_CREDIT;
    names->work_until_refresh = WORK_PER_REFRESH;
    g_snprintf(names->map_path, sizeof names->map_path, "/tmp/perf-%d.map", owner->inner_pid);
    return names;
}

void jit_names_free(struct jit_names *names)
{
    if (!names)
        return;
    perf_map_free(names->map);
    jitdump_free(names->dump);
    g_free(names);
}

void jit_names_set_memory(struct jit_names *names, uint64_t memory_bytes)
{
    names->memory_bytes = memory_bytes;
}

void jit_names_shed(struct jit_names *names)
{
    if (names->map)
        perf_map_shed(names->map);
    if (names->dump)
        jitdump_rewind(names->dump);
}

static int64_t work_allowed(const struct jit_names *names)
{
    return names->head_start + MIN(WORK_PER_CALL, MIN(names->credit, names->work_until_refresh));
}

static struct jit_budget open_budget(const struct jit_names *names)
{
    return (struct jit_budget){
        .work = work_allowed(names),
        .may_search = MIN(names->credit, names->work_until_refresh) > WORK_KEPT_FOR_GROWTH,
        .memory = names->map && names->dump ? names->memory_bytes / 2 : names->memory_bytes,
    };
}

static void close_budget(struct jit_names *names, const struct jit_budget *budget)
{
    int64_t spent = work_allowed(names) - budget->work;
    int64_t unrationed = MIN(spent, names->head_start);
    names->head_start -= unrationed;
    names->credit -= spent - unrationed;
    names->work_until_refresh -= spent - unrationed;
}

static void describe_problem(struct jit_names *names)
{
    const char *of_map = names->map_refusal;
    if (!of_map && names->map)
        of_map = perf_map_file(names->map)->problem;
    const char *of_dump = names->dump_refusal;
    if (!of_dump && names->dump)
        of_dump = jitdump_file(names->dump)->problem;
    const char *problem = of_map ? of_map : of_dump;
    if (!problem && names->credit <= WORK_KEPT_FOR_GROWTH)
        problem = "is too large or changes too fast to be read in full";
    if (problem && problem != names->described)
        g_snprintf(names->problem, sizeof names->problem, "%s %s",
                   of_map || (!of_dump && names->map) ? names->map_path : "the jitdump", problem);
    names->described = problem;
}

static bool is_same_file(const struct jit_file *file, const struct stat *status)
{
    struct stat held;
    return fstat(file->fd, &held) == 0 && held.st_dev == status->st_dev &&
           held.st_ino == status->st_ino;
}

/* Returns why the file is refused, or NULL. */
static const char *open_map(struct jit_names *names, int root_fd, struct jit_budget *budget)
{
    struct stat status;
    auto_fd int path_fd = path_in_root(root_fd, names->map_path, &status);
    if (path_fd < 0)
        return errno == ENOENT ? NULL : "cannot be reached in the process's root";
    if (names->map && is_same_file(perf_map_file(names->map), &status))
        return NULL;
    const char *refusal = owned_file_refusal(&status, names->owner.uid);
    if (refusal)
        return refusal;
    if (latest_write_ns(status.st_mtim) < names->owner.started_ns)
        return "is older than the process: an earlier one with this pid left it";
    auto_fd int fd = reopen_for_reading(path_fd);
    if (fd < 0)
        return "cannot be opened for reading";
    if (!descriptors_may_keep(fd))
        return "cannot be kept open; raise `descriptors`";
    if (names->map)
        perf_map_replace(names->map, g_steal_fd(&fd), budget);
    else
        names->map = perf_map_new(g_steal_fd(&fd));
    return NULL;
}

int jit_names_refresh(struct jit_names *names, int root_fd)
{
    int64_t elapsed_ms = (clock_ns(CLOCK_MONOTONIC) - names->credited_ns) / NS_PER_MS;
    names->credited_ns += elapsed_ms * NS_PER_MS;
    names->credit = MIN(WORK_CREDIT, names->credit + elapsed_ms * WORK_PER_MS);
    names->work_until_refresh = WORK_PER_REFRESH;

    struct jit_budget budget = open_budget(names);
    if (root_fd >= 0)
        names->map_refusal = open_map(names, root_fd, &budget);
    if (names->map)
        perf_map_refresh(names->map, &budget);
    if (names->dump)
        jitdump_refresh(names->dump);
    close_budget(names, &budget);
    describe_problem(names);
    return names->map ? perf_map_file(names->map)->fd : -1;
}

void jit_names_add_dump(struct jit_names *names, int fd)
{
    auto_fd int dump_fd = fd;
    struct stat status;
    if (fstat(dump_fd, &status) < 0 ||
        (names->dump && is_same_file(jitdump_file(names->dump), &status)))
        return;
    names->dump_refusal = owned_file_refusal(&status, names->owner.uid);
    if (!names->dump_refusal) {
        jitdump_free(names->dump);
        names->dump = jitdump_new(g_steal_fd(&dump_fd));
    }
    describe_problem(names);
}

const char *jit_names_find(struct jit_names *names, uint64_t address, struct jit_moment moment)
{
    struct jit_budget budget = open_budget(names);
    const char *name = NULL;
    if (names->dump)
        name = jitdump_find(names->dump, address, moment.monotonic_ns, &budget);
    /* A jitdump has the times, but writers buffer it, so its end may be missing. */
    if (names->map && !(name && jitdump_is_ahead(names->dump))) {
        const char *mapped = perf_map_find(names->map, address, moment, &budget);
        name = mapped ? mapped : name;
    }
    close_budget(names, &budget);
    describe_problem(names);
    return name;
}

struct jit_report jit_names_report(const struct jit_names *names)
{
    struct jit_report report = {
        .has_file = names->map || names->dump,
        .memory_bytes = sizeof *names,
        .problem = names->described ? names->problem : NULL,
    };
    if (names->map) {
        report.bad_records += perf_map_file(names->map)->bad_records;
        report.memory_bytes += perf_map_bytes(names->map);
    }
    if (names->dump) {
        report.bad_records += jitdump_file(names->dump)->bad_records;
        report.memory_bytes += jitdump_bytes(names->dump);
    }
    return report;
}
