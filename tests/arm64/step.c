/* Usage: step PROGRAM [ARGUMENT]... Prints the counts of single_step(), and then its places. */
#include <stdio.h>

#include "../unit/single_step.h"

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    g_autoptr(GString) places = g_string_new(NULL);
    struct step_counts counts = single_step(argv + 1, true, places);
    printf("%lu %lu %lu\n%s", counts.whole, counts.cut, counts.wrong, places->str);
    return 0;
}
