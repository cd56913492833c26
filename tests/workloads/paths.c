/*
 * Usage: paths CPU_MS [PATHS]. Walks 65,536 call paths, or fewer, each 16 turns left or right.
 * The leaf is named for the parity of the right turns, so a stack shows whether it is a true one.
 */
#include "workload.h"

enum {
    TURNS = 16
};

static void left(unsigned path, int turns, int rights);
static void right(unsigned path, int turns, int rights);

static FRAME void even(void)
{
    burn(100000);
}

static FRAME void odd(void)
{
    burn(100000);
}

static inline __attribute__((always_inline)) void turn(unsigned path, int turns, int rights)
{
    static void (*const leaves[])(void) = {even, odd};
    static void (*const sides[])(unsigned, int, int) = {left, right};
    if (turns == TURNS)
        leaves[rights % 2]();
    else
        sides[path % 2](path / 2, turns + 1, rights);
}

static FRAME void left(unsigned path, int turns, int rights)
{
    turn(path, turns, rights);
}

static FRAME void right(unsigned path, int turns, int rights)
{
    turn(path, turns, rights + 1);
}

int main(int argc, char **argv)
{
    long cpu_ms = number_argument(argc, argv, 1);
    unsigned paths = number_argument(argc, argv, 2) ?: 1U << TURNS;
    unsigned step = 0;
    while (thread_cpu_ms() < cpu_ms)
        for (int i = 0; i < 16; i++)
            turn(step++ * 40503U % paths, 0, 0);
    return 0;
}
