/* What profd needs of its host before it can load anything. */
#pragma once

#include <glib.h>
#include <stdbool.h>

bool require_privileges(GError **error);
bool require_btf(GError **error);

/* Those, and a /proc of this PID namespace. */
bool requirements_check(GError **error);
