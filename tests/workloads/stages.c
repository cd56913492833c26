/*
 * Usage: stages CPU_MS [PERCENT]
 * A loop of ten stages of equal cost, in which the seventh is made PERCENT slower.
 */
#include "workload.h"

enum {
    ROUNDS = 20000
};

/* A chain of multiplications, whose speed does not depend on where the loop happens to lie. */
#define STAGE(name)                            \
    FRAME static void name(long rounds)        \
    {                                          \
        for (uint64_t x = 3; rounds--; x *= x) \
            __asm__ volatile("" : "+r"(x));    \
    }

STAGE(receive)
STAGE(decode)
STAGE(validate)
STAGE(authorise)
STAGE(look_up)
STAGE(join)
STAGE(render)
STAGE(compress)
STAGE(encrypt)
STAGE(reply)

int main(int argc, char **argv)
{
    void (*const stages[])(long) = {receive, decode, validate, authorise, look_up,
                                    join,    render, compress, encrypt,   reply};
    long slower = ROUNDS * number_argument(argc, argv, 2) / 100;
    while (thread_cpu_ms() < number_argument(argc, argv, 1))
        for (size_t i = 0; i < sizeof(stages) / sizeof(*stages); i++)
            stages[i](ROUNDS + (stages[i] == render ? slower : 0));
    return 0;
}
