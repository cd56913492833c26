#include "kernel/cgroup_scope.h"

#include <errno.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/error.h"

#define MOUNTS "/sys/fs/cgroup"

bool cgroups_are_followed(void)
{
    g_autofree char *own = NULL;
    return g_file_get_contents("/proc/self/cgroup", &own, NULL, NULL) &&
           g_regex_match_simple("^0::|^\\d+:(\\w+,)*pids[,:]", own, G_REGEX_MULTILINE | G_REGEX_RAW,
                                0);
}

static bool is_in(const char *hierarchy, const char *cgroup, long magic)
{
    g_autofree char *path = g_build_filename(MOUNTS, hierarchy, cgroup, NULL);
    struct statfs filesystem;
    return statfs(path, &filesystem) == 0 && filesystem.f_type == magic;
}

/* Only beside cgroup v1 are there hierarchies to mistake. One that is nowhere yet may still come.
 */
static bool check_rule(const char *key, const char *cgroup, GError **error)
{
    if (is_in("/", "/", CGROUP2_SUPER_MAGIC))
        return true;
    bool is_hybrid = is_in("unified", "/", CGROUP2_SUPER_MAGIC);
    const char *followed = is_hybrid ? "unified" : "pids";
    if (is_in(followed, cgroup, is_hybrid ? CGROUP2_SUPER_MAGIC : CGROUP_SUPER_MAGIC))
        return true;
    g_autoptr(GDir) mounts = g_dir_open(MOUNTS, 0, NULL);
    for (const char *name; mounts && (name = g_dir_read_name(mounts));) {
        g_autofree char *prefix = g_strconcat("/", name, "/", NULL);
        if (is_in(name, cgroup, CGROUP_SUPER_MAGIC))
            return fail(error, ENOTSUP,
                        "%s %s cannot be applied: it is in cgroup v1's %s hierarchy, but not in "
                        "%s/%s, which profd follows",
                        key, cgroup, name, MOUNTS, followed);
        if (g_str_has_prefix(cgroup, prefix) &&
            (is_in(name, "/", CGROUP_SUPER_MAGIC) || is_in(name, "/", CGROUP2_SUPER_MAGIC)))
            return fail(error, EINVAL, "%s %s starts with the name of a hierarchy; write %s", key,
                        cgroup, cgroup + strlen(prefix) - 1);
    }
    return true;
}

static bool check_rules(const char *key, const GPtrArray *cgroups, GError **error)
{
    if (cgroups->len && !cgroups_are_followed())
        return fail(error, ENOTSUP,
                    "%s cannot be applied: neither cgroup v2 nor v1's pids controller is mounted",
                    key);
    for (unsigned i = 0; i < cgroups->len; i++)
        if (!check_rule(key, cgroups->pdata[i], error))
            return false;
    return true;
}

bool cgroup_scope_check(const struct config *config, GError **error)
{
    return check_rules("include-cgroup", config->include_cgroups, error) &&
           check_rules("exclude-cgroup", config->exclude_cgroups, error);
}
