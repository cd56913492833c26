/*
 * Usage: pingpong ROUNDS [APART]. Two threads wake each other through pipes, on one CPU or on two.
 * They play a game for each line of standard input, or one if it has none, and print the context
 * switches and the nanoseconds that they took: of CPU time, or of wall time if they are apart.
 */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "workload.h"

struct game {
    int ping[2], pong[2];
};

static void *answer(void *context)
{
    const struct game *game = context;
    for (char ball = 0;;)
        if (read(game->ping[0], &ball, 1) != 1 || write(game->pong[1], &ball, 1) != 1)
            abort();
}

int main(int argc, char **argv)
{
    long rounds = number_argument(argc, argv, 1);
    long apart = number_argument(argc, argv, 2);
    getchar();
    int cpu = sched_getcpu();
    stay_on(cpu);
    struct game game;
    pthread_t partner;
    if (pipe(game.ping) || pipe(game.pong) || pthread_create(&partner, NULL, answer, &game))
        abort();
    stay_on(apart ? !cpu : cpu);

    do {
        struct cost start = cost_so_far(apart ? CLOCK_MONOTONIC : CLOCK_PROCESS_CPUTIME_ID);
        char ball = 0;
        for (long i = 0; i < rounds; i++)
            if (write(game.ping[1], &ball, 1) != 1 || read(game.pong[0], &ball, 1) != 1)
                abort();
        print_cost_since(start);
    } while (getchar() != EOF);
    return 0;
}
