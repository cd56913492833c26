/*
 * bpf_loop() makes a call for each round. Where returns are guarded against speculation, that costs
 * more than a brief round does, so such loops take several rounds a call.
 */
#pragma once

#include <linux/types.h>

enum {
    BURST_ROUNDS = 8
};

/* The last burst is whole too, so a round must stop the loop by itself where that is too many. */
#define bursts_for(rounds) (((rounds) + BURST_ROUNDS - 1) / BURST_ROUNDS)

/* round is as a callback of bpf_loop(). It is not unrolled: cold code costs its cache misses. */
#define DEFINE_BURST(name, round)                                        \
    static long name(__u32 burst, void *context)                         \
    {                                                                    \
        _Pragma("GCC unroll 1") for (__u32 i = 0; i < BURST_ROUNDS; i++) \
        {                                                                \
            if (round(burst * BURST_ROUNDS + i, context))                \
                return 1;                                                \
        }                                                                \
        return 0;                                                        \
    }
