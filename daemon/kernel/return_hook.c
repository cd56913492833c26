#include "kernel/return_hook.h"

#include <glib.h>
#include <stdio.h>
#include <string.h>

char *return_hook_function(void)
{
    FILE *symbols = fopen("/proc/kallsyms", "re");
    char *found = NULL;
    for (char line[1024]; symbols && !found && fgets(line, sizeof(line), symbols);) {
        const char *name = strstr(line, " finish_task_switch");
        if (name && strchr(".\n", name[strlen(" finish_task_switch")]) && !strstr(name, ".cold"))
            found = g_strchomp(g_strdup(name + 1));
    }
    if (symbols)
        (void)fclose(symbols);
    return found;
}
