/* What lets profd do with few privileges, and keep what it reads to itself. */
#pragma once

#include <sys/types.h>

/* The group profd, whose members may read; -1 if there is none. */
gid_t readers_group(void);

/* Comes before any file is made. */
void confine_process(void);

/* The unit hides /proc/kallsyms together with the kernel's tunables, and mounts it elsewhere. */
const char *kallsyms_path(void);
