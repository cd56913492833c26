#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * Whether an interrupt enters by this kernel function. A softirq that a task runs itself, as in
 * sending on loopback, is under none of these: that is the task.
 */
static inline bool is_interrupt_entry(const char *function)
{
    static const char *const prefixes[] = {"sysvec_",      "common_interrupt",     "fred_sysvec_",
                                           "asm_sysvec_",  "asm_common_interrupt", "el1_interrupt",
                                           "el0_interrupt"};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (function[0] == prefixes[i][0] && g_str_has_prefix(function, prefixes[i]))
            return true;
    return false;
}
