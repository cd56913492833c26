/* Whether the kernel programs can apply the cgroup rules on this host. */
#pragma once

#include "config/config.h"

/* Whether tasks have cgroups in a hierarchy that they follow: v2, or v1's pids. */
bool cgroups_are_followed(void);
bool cgroup_scope_check(const struct config *config, GError **error);
