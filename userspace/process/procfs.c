#include "process/procfs.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STAT_STATE = 3,
    STAT_CHILDREN_USER_TIME = 16,
    STAT_CHILDREN_SYSTEM_TIME,
    STAT_THREADS = 20,
    STAT_RESIDENT_PAGES = 24,
    STAT_STACK_START = 28,
    STAT_FIELDS,
};

bool procfs_check(GError **error)
{
    g_autofree char *self = g_file_read_link("/proc/self", NULL);
    if (self && strtol(self, NULL, 10) == getpid())
        return true;
    return fail(error, ENOENT,
                "/proc does not show this PID namespace; mount it again, as unshare --mount-proc "
                "does");
}

GArray *procfs_list_processes(void)
{
    GArray *pids = array_of(pid_t);
    g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);
    for (const char *name; proc && (name = g_dir_read_name(proc));) {
        pid_t pid = (pid_t)strtol(name, NULL, 10);
        if (pid > 0)
            g_array_append_val(pids, pid);
    }
    return pids;
}

/* A process that is gone reads as zeros. */
static void read_stat(pid_t pid, uint64_t fields[STAT_FIELDS])
{
    memset(fields, 0, STAT_FIELDS * sizeof(*fields));
    g_autofree char *path = g_strdup_printf("/proc/%d/stat", pid);
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return;
    /* The name before it can hold anything, brackets and spaces too. */
    char *next = strrchr(text, ')');
    if (!next || strlen(next) < strlen(") S"))
        return;
    next += strlen(") S");
    for (int field = STAT_STATE + 1; field < STAT_FIELDS; field++)
        fields[field] = strtoull(next, &next, 10);
}

static uint64_t read_stack_start(pid_t pid)
{
    uint64_t fields[STAT_FIELDS];
    read_stat(pid, fields);
    return fields[STAT_STACK_START];
}

/* START-END rwxp OFFSET MAJOR:MINOR INODE NAME */
static bool parse_code_mapping(char *line, struct mapping *mapping)
{
    mapping->start = strtoull(line, &line, 16);
    mapping->end = strtoull(line + 1, &line, 16);
    if (strnlen(line, sizeof(" rwxp")) < sizeof(" rwxp") || line[strlen(" rw")] != 'x')
        return false;
    mapping->offset = strtoull(line + strlen(" rwxp"), &line, 16);
    unsigned major = (unsigned)strtoul(line, &line, 16);
    unsigned minor = (unsigned)strtoul(line + 1, &line, 16);
    mapping->device = makedev(major, minor);
    mapping->inode = strtoull(line, &line, 10);
    line[strcspn(line, "\n")] = '\0';
    mapping_set_path(mapping, g_strchug(line));
    return true;
}

struct mappings *procfs_read_mappings(pid_t pid, uint64_t *stack_start)
{
    uint64_t before = read_stack_start(pid);
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", pid);
    FILE *maps = before ? fopen(path, "re") : NULL;
    if (!maps)
        return NULL;
    g_autoptr(mappings_t) mappings = mappings_new();
    g_autofree char *line = NULL;
    size_t room = 0;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    while (getline(&line, &room, maps) > 0) {
        struct mapping mapping = {.mapped_ns = now_ns};
        if (parse_code_mapping(line, &mapping))
            mappings_add(mappings, &mapping);
    }
    (void)fclose(maps);
    if (read_stack_start(pid) != before)
        return NULL;
    *stack_start = before;
    return g_steal_pointer(&mappings);
}

static uint64_t read_status(pid_t pid, const char *label)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/status", pid);
    g_autofree char *text = NULL;
    const char *line = g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, label) : 0;
    return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

uint64_t procfs_read_code_kib(pid_t pid)
{
    return read_status(pid, "\nVmLib:");
}

uint64_t procfs_read_file_bytes(pid_t pid)
{
    return read_status(pid, "\nRssFile:") * 1024;
}

bool procfs_has_ended(pid_t pid)
{
    /* Most have been reaped by now, and a failed look-up in /proc costs many times this. */
    if (kill(pid, 0) < 0 && errno == ESRCH)
        return true;
    uint64_t fields[STAT_FIELDS];
    read_stat(pid, fields);
    return fields[STAT_THREADS] <= 1 && !fields[STAT_STACK_START];
}

struct process_usage procfs_read_usage(pid_t pid)
{
    uint64_t fields[STAT_FIELDS];
    read_stat(pid, fields);
    uint64_t ticks = fields[STAT_CHILDREN_USER_TIME] + fields[STAT_CHILDREN_SYSTEM_TIME];
    struct process_usage usage = {
        .resident_bytes = fields[STAT_RESIDENT_PAGES] * (uint64_t)getpagesize(),
        .cpu_ns = ticks * (NS_PER_S / sysconf(_SC_CLK_TCK)),
    };
    clockid_t clock;
    if (fields[STAT_THREADS] && clock_getcpuclockid(pid, &clock) == 0)
        usage.cpu_ns += clock_ns(clock);
    return usage;
}
