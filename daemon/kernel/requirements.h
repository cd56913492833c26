/* What profd needs of its host before it can load anything. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

bool has_capability(int capability);

bool require_privileges(GError **error);
bool require_btf(GError **error);
bool require_safe_kernel(GError **error);

/* Those, and a /proc of this PID namespace. */
bool requirements_check(GError **error);

/* For a call on a CPU's perf event that has just set errno. They add the cause, and return false.
 */
bool fail_perf_event(GError **error, const char *purpose, uint32_t cpu);
bool fail_perf_ring(GError **error, uint32_t cpu);

/* Whether reading user memory in an interrupt can freeze the kernel that uname describes. */
bool kernel_can_freeze(const char *release, const char *version);
