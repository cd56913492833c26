/*
 * Usage: loader CPU_MS LIBRARY.... Runs each plugin in turn and unloads it, under the callers even
 * and odd by turns. It prints where each was, and then waits for the end of its input.
 */
#include <dlfcn.h>
#include <stdio.h>

#include "workload.h"

static FRAME void even(void (*run)(long), long cpu_ms)
{
    run(cpu_ms);
}

static FRAME void odd(void (*run)(long), long cpu_ms)
{
    run(cpu_ms);
}

int main(int argc, char **argv)
{
    for (int i = 2; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        void *run = library ? dlsym(library, "run_plugin") : NULL;
        if (!run)
            abort();
        (i % 2 ? odd : even)(run, number_argument(argc, argv, 1));
        dlclose(library);
        printf("%p ", run);
    }
    puts("");
    (void)fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}
