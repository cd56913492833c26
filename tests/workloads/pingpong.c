/*
 * Usage: pingpong ROUNDS. Two threads on one CPU wake each other through pipes, from the moment
 * that standard input ends. Prints the context switches, and the nanoseconds of CPU time that they
 * took.
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "workload.h"

struct game {
    int ping[2], pong[2];
    long rounds;
};

static void *answer(void *context)
{
    const struct game *game = context;
    char ball = 0;
    for (long i = 0; i < game->rounds; i++)
        if (read(game->ping[0], &ball, 1) != 1 || write(game->pong[1], &ball, 1) != 1)
            abort();
    return NULL;
}

int main(int argc, char **argv)
{
    struct game game = {.rounds = number_argument(argc, argv, 1)};
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    getchar();
    CPU_SET(sched_getcpu(), &cpus);
    pthread_t partner;
    if (sched_setaffinity(0, sizeof(cpus), &cpus) || pipe(game.ping) || pipe(game.pong) ||
        pthread_create(&partner, NULL, answer, &game))
        abort();

    int64_t start_ns = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    char ball = 0;
    for (long i = 0; i < game.rounds; i++)
        if (write(game.ping[1], &ball, 1) != 1 || read(game.pong[0], &ball, 1) != 1)
            abort();
    pthread_join(partner, NULL);

    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld %ld\n", usage.ru_nvcsw + usage.ru_nivcsw,
           read_clock(CLOCK_PROCESS_CPUTIME_ID) - start_ns);
    return 0;
}
