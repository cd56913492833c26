/* Kernel functions and tracepoints, as tracefs lists them. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "base/fd.h"
#include "probes/sites.h"

/* Through a mount that is attached nowhere, so it needs none and leaves none. */
static int open_in_tracefs(const char *path, int flags)
{
    auto_fd int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
    if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
        return -1;
    auto_fd int root = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
    return root < 0 ? -1 : openat(root, path, flags | O_CLOEXEC);
}

static bool fail_to_list(GError **error, const char *what)
{
    return fail(error, errno, "tracefs does not list the %s: %s%s", what, g_strerror(errno),
                errno == EPERM ? "; that takes CAP_SYS_ADMIN, and lockdown below confidentiality"
                               : "");
}

bool find_kernel_sites(struct probe *probe, GError **error)
{
    int fd = open_in_tracefs("available_filter_functions", O_RDONLY);
    FILE *list = fd < 0 ? NULL : fdopen(fd, "r");
    if (!list)
        return fail_to_list(error, "kernel's functions");
    for (char line[1024]; fgets(line, sizeof(line), list);) {
        line[strcspn(line, " \t\n")] = '\0';
        if (!g_str_has_prefix(line, "__ftrace_invalid_address"))
            probe_offer_site(probe, line, 0, 0);
    }
    fclose(list);
    return true;
}

bool find_tracepoint_sites(struct probe *probe, GError **error)
{
    g_autofree char *folder = g_build_filename("events", probe->scope, NULL);
    int fd = open_in_tracefs(folder, O_RDONLY | O_DIRECTORY);
    DIR *events = fd < 0 ? NULL : fdopendir(fd);
    if (!events)
        return errno == ENOENT || fail_to_list(error, "tracepoints");
    for (const struct dirent *event; (event = readdir(events));) {
        g_autofree char *path = g_build_filename(event->d_name, "id", NULL);
        auto_fd int id_fd = openat(fd, path, O_RDONLY | O_CLOEXEC);
        char id[32] = "";
        if (id_fd >= 0 && read(id_fd, id, sizeof(id) - 1) > 0)
            probe_offer_site(probe, event->d_name, strtoull(id, NULL, 10), 0);
    }
    closedir(events);
    return true;
}
