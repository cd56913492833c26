#pragma once

#include <glib.h>

/* NULL if it cannot be read. */
static inline char *host_boot_id(void)
{
    char *text = NULL;
    return g_file_get_contents("/proc/sys/kernel/random/boot_id", &text, NULL, NULL)
               ? g_strchomp(text)
               : NULL;
}
