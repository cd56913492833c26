/* Usage: step PROGRAM [ARGUMENT]... Prints the counts of single_step(), and then its places. */
#include <sched.h>
#include <stdio.h>

#include "../unit/single_step.h"

int main(int argc, char **argv)
{
    /* On the guest's one CPU, the program's other threads then run only while this waits. */
    if (argc < 2 ||
        sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &(struct sched_param){1}))
        return 2;
    g_autoptr(GString) places = g_string_new(NULL);
    struct step_counts counts = single_step(argv + 1, true, places);
    printf("%lu %lu %lu\n%s", counts.whole, counts.cut, counts.wrong, places->str);
    return 0;
}
