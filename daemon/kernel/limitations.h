/* What profd must do without on a host where it can run. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Under lockdown, programs can follow typed pointers but may not read at an address. */
bool kernel_is_readable(void);
#define UNREADABLE_KERNEL \
    "the kernel keeps BPF from reading its memory, as with lockdown=confidentiality"

/* Strings, each with a cause and what is missing for it. */
GPtrArray *limitations_find(bool kernel_is_readable);
