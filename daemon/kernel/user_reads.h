/*
 * Lockdown lets programs read user memory, but not the kernel's. libbpf takes the latter for a sign
 * of an old kernel, and turns both kinds of read into bpf_probe_read(), which is refused too.
 */
#pragma once

#include <stdbool.h>

/* Undoes that for objects that are opened from now on. They must reach no read of kernel memory. */
bool user_reads_keep(void);
