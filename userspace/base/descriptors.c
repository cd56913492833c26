#include "base/descriptors.h"

#include <glib.h>
#include <stdatomic.h>
#include <sys/resource.h>

static atomic_uint_fast64_t refused, highest;

void descriptors_set_limit(uint64_t count)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = MIN(count, limit.rlim_max);
    setrlimit(RLIMIT_NOFILE, &limit);
}

uint64_t descriptors_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

uint64_t descriptors_for_keeping(void)
{
    return descriptors_limit() / 4 * 3;
}

bool descriptors_may_keep(int fd)
{
    bool may = (uint64_t)fd < descriptors_for_keeping();
    refused += !may;
    if ((uint64_t)fd > highest)
        highest = fd;
    return may;
}

uint64_t descriptors_refused(void)
{
    return refused;
}

uint64_t descriptors_count(void)
{
    g_autoptr(GDir) list = g_dir_open("/proc/self/fd", 0, NULL);
    if (!list)
        return descriptors_limit();
    uint64_t count = 0;
    while (g_dir_read_name(list))
        count++;
    return count - 1; /* the list's own */
}

uint64_t descriptors_estimate(void)
{
    if (highest > descriptors_for_keeping() / 4 * 3)
        highest = descriptors_count();
    return highest;
}
