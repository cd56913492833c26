/* Workloads run for an amount of their own CPU time, so a busy machine changes no result. */
#pragma once

#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

/* A function that keeps its own frame and its own name. */
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif

static inline int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Since the thread first asked: under emulation, starting a program takes much of a short run. */
static inline long thread_cpu_ms(void)
{
    static __thread int64_t start_ns;
    int64_t now_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
    start_ns = start_ns ?: now_ns;
    return (now_ns - start_ns) / 1000000;
}

/* Inlined, so that its time is its caller's own. */
static inline __attribute__((always_inline)) void burn(long rounds)
{
    for (long i = 0; i < rounds; i++)
        __asm__ volatile("");
}

static inline long number_argument(int argc, char **argv, int index)
{
    return index < argc ? strtol(argv[index], NULL, 10) : 0;
}

static inline void stay_on(int cpu)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    if (sched_setaffinity(0, sizeof(cpus), &cpus))
        abort();
}

struct cost {
    clockid_t clock;
    int64_t ns;
    long switches;
};

static inline struct cost cost_so_far(clockid_t clock)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (struct cost){clock, read_clock(clock), usage.ru_nvcsw + usage.ru_nivcsw};
}

static inline void print_cost_since(struct cost start)
{
    struct cost end = cost_so_far(start.clock);
    printf("%ld %ld\n", end.switches - start.switches, (long)(end.ns - start.ns));
    fflush(stdout);
}
