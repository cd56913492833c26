/*
 * Usage: sleepers THREADS MICROSECONDS. Threads that sleep that long at a time. For each line of
 * standard input, and at its end, prints the context switches and CPU time of the next half second.
 */
#include <pthread.h>
#include <unistd.h>

#include "workload.h"

/* Or the first threads would leave no CPU for making the last. */
static pthread_barrier_t all_made;

static void *nap(void *microseconds)
{
    pthread_barrier_wait(&all_made);
    for (;;)
        usleep(*(const long *)microseconds);
    return NULL;
}

int main(int argc, char **argv)
{
    static long microseconds;
    microseconds = number_argument(argc, argv, 2);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    pthread_barrier_init(&all_made, NULL, number_argument(argc, argv, 1) + 1);
    pthread_t thread;
    for (long i = number_argument(argc, argv, 1); i > 0; i--)
        if (pthread_create(&thread, &small, nap, &microseconds))
            abort();
    pthread_barrier_wait(&all_made);
    for (int line = 0; line != EOF;) {
        line = getchar();
        struct cost start = cost_so_far(CLOCK_PROCESS_CPUTIME_ID);
        usleep(500000);
        print_cost_since(start);
    }
    return 0;
}
