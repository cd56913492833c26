#include "confinement.h"

#include <glib.h>
#include <grp.h>
#include <sys/prctl.h>
#include <unistd.h>

gid_t readers_group(void)
{
    const struct group *group = getgrnam("profd");
    return group ? group->gr_gid : (gid_t)-1;
}

/* A member can give its files to a group without CAP_CHOWN. */
static void join(gid_t group)
{
    int count = getgroups(0, NULL);
    g_autofree gid_t *groups = g_new(gid_t, count + 1);
    groups[count] = group;
    if (getgroups(count, groups) == count)
        setgroups(count + 1, groups);
}

void confine_process(void)
{
    gid_t readers = readers_group();
    if (readers != (gid_t)-1)
        join(readers);
    /* A core dump would hold copies of other processes' stacks. */
    prctl(PR_SET_DUMPABLE, 0L);
}

const char *kallsyms_path(void)
{
    return g_getenv("PROFD_KALLSYMS") ?: "/proc/kallsyms";
}
