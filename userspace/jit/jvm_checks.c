#include "jit/jvm_checks.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/owned_file.h"

enum {
    HSPERFDATA_MAX_BYTES = 256 * 1024,
    HSPERFDATA_FIRST_ENTRY_AT = 24,
};

struct hsperfdata_entry {
    uint32_t length, name_offset, vector_length;
    uint8_t type, flags, units, variability;
    uint32_t data_offset;
};

bool hsperfdata_forbids_attach(const char *bytes, size_t length)
{
    static const char name[] = "sun.rt.jvmCapabilities";
    uint32_t first = 0;
    if (length < HSPERFDATA_FIRST_ENTRY_AT + sizeof first)
        return false;
    memcpy(&first, bytes + HSPERFDATA_FIRST_ENTRY_AT, sizeof first);
    struct hsperfdata_entry entry;
    for (size_t at = first; at + sizeof entry <= length; at += entry.length) {
        memcpy(&entry, bytes + at, sizeof entry);
        if (entry.length < sizeof entry)
            break;
        if (at + entry.name_offset + sizeof name <= length && at + entry.data_offset < length &&
            memcmp(bytes + at + entry.name_offset, name, sizeof name) == 0)
            return bytes[at + entry.data_offset] == '0';
    }
    return false;
}

/* Empty if it cannot be read. */
static GString *read_proc(pid_t pid, const char *file)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, file);
    g_autofree char *text = NULL;
    size_t length = 0;
    g_file_get_contents(path, &text, &length, NULL);
    return g_string_new_len(text, (gssize)length);
}

static char *status_field(pid_t pid, const char *key)
{
    g_autoptr(GString) status = read_proc(pid, "status");
    g_autofree char *label = g_strdup_printf("\n%s:\t", key);
    const char *at = strstr(status->str, label);
    at = at ? at + strlen(label) : "";
    return g_strndup(at, strcspn(at, "\n"));
}

/* The first mapping whose line holds text, from there on. */
static char *find_mapping(pid_t pid, const char *text)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    g_autofree char *line = NULL;
    size_t capacity = 0;
    const char *found = NULL;
    while (!found && getline(&line, &capacity, file) > 0)
        found = strstr(line, text);
    fclose(file);
    return found ? g_strndup(found, strcspn(found, "\n")) : NULL;
}

bool jvm_check_identity(const struct jvm_target *target, GError **error)
{
    g_autofree char *pids = status_field(target->pid, "NSpid");
    g_autofree char *uids = status_field(target->pid, "Uid");
    const char *inner_pid = strrchr(pids, '\t');
    const char *effective_uid = strchr(uids, '\t');
    if (g_ascii_strtoll(inner_pid ? inner_pid : pids, NULL, 10) != target->inner_pid ||
        !effective_uid || g_ascii_strtoull(effective_uid, NULL, 10) != target->uid)
        return fail(error, ESRCH, "process %d has exited or changed its user", target->pid);
    g_autofree char *library = find_mapping(target->pid, "/libjvm.so");
    return library || fail(error, ENOTSUP, "process %d is not a JVM", target->pid);
}

gid_t jvm_effective_group(pid_t pid)
{
    g_autofree char *gids = status_field(pid, "Gid");
    const char *effective = strchr(gids, '\t');
    return effective ? (gid_t)g_ascii_strtoull(effective, NULL, 10) : (gid_t)-1;
}

static bool counters_forbid_attach(const struct jvm_target *target)
{
    g_autofree char *mapped = find_mapping(target->pid, "/tmp/hsperfdata_");
    struct stat status;
    auto_fd int path_fd = mapped ? path_in_root(target->root_fd, mapped, &status) : -1;
    if (path_fd < 0 || owned_file_refusal(&status, target->uid))
        return false;
    auto_fd int fd = reopen_for_reading(path_fd);
    g_autofree char *bytes = g_malloc(HSPERFDATA_MAX_BYTES);
    ssize_t length = read(fd, bytes, HSPERFDATA_MAX_BYTES);
    return length > 0 && hsperfdata_forbids_attach(bytes, (size_t)length);
}

/* A JVM may run without counters. */
static bool options_forbid_attach(pid_t pid, const char *file)
{
    static const char option[] = "-XX:+DisableAttachMechanism";
    g_autoptr(GString) text = read_proc(pid, file);
    return memmem(text->str, text->len, option, strlen(option)) != NULL;
}

/* Other JVMs lack the first of these, and HotSpot starts the second once it is ready. */
static bool has_hotspot_threads(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GDir) threads = g_dir_open(path, 0, NULL);
    bool has_vm_thread = false;
    bool has_dispatcher = false;
    for (const char *tid = NULL; threads && (tid = g_dir_read_name(threads));) {
        g_autofree char *file = g_strdup_printf("task/%s/comm", tid);
        g_autoptr(GString) name = read_proc(pid, file);
        has_vm_thread = has_vm_thread || g_str_equal(name->str, "VM Thread\n");
        has_dispatcher = has_dispatcher || g_str_equal(name->str, "Signal Dispatch\n");
        if (has_vm_thread && has_dispatcher)
            return true;
    }
    return false;
}

bool jvm_check_signal(const struct jvm_target *target, GError **error)
{
    pid_t pid = target->pid;
    if (counters_forbid_attach(target) || options_forbid_attach(pid, "cmdline") ||
        options_forbid_attach(pid, "environ"))
        return fail(error, ENOTSUP, "JVM %d refuses requests: drop -XX:+DisableAttachMechanism",
                    pid);
    g_autofree char *caught = status_field(pid, "SigCgt");
    if (!has_hotspot_threads(pid) || !(g_ascii_strtoull(caught, NULL, 16) >> (SIGQUIT - 1) & 1))
        return fail(error, EAGAIN,
                    "JVM %d takes no signal: it is starting, runs with -Xrs, or is not HotSpot 17 "
                    "or later",
                    pid);
    g_autofree char *state = status_field(pid, "State");
    return g_ascii_tolower(*state) != 't' || fail(error, EAGAIN, "JVM %d is stopped", pid);
}
