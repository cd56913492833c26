#include "store/thread.h"

#include <glib.h>
#include <signal.h>

#include "base/clock.h"

enum {
    HUNG_SECONDS = 10,
    /* systemd kills after 90 s. Two threads are waited for, and what is lost must be logged. */
    MOST_SECONDS = 40,
};

pthread_t disk_thread_start(void *run(void *data), void *data)
{
    /* Signals are for the event loop, which may not have blocked them yet. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_t thread;
    int code = pthread_create(&thread, NULL, run, data);
    if (code)
        g_error("cannot start a thread: %s", g_strerror(code));
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return thread;
}

/* 0 once it has ended. */
static int64_t cpu_ns(pthread_t thread)
{
    clockid_t clock;
    struct timespec spent = {0};
    if (!pthread_getcpuclockid(thread, &clock))
        clock_gettime(clock, &spent);
    return spent.tv_sec * NS_PER_S + spent.tv_nsec;
}

/* A thread on a slow disk spends CPU time between its waits. One that hangs spends none. */
bool disk_thread_join(pthread_t thread)
{
    for (int seconds = 0, still = 0; seconds < MOST_SECONDS && still < HUNG_SECONDS; seconds++) {
        int64_t before_ns = cpu_ns(thread);
        struct timespec deadline;
        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_sec++;
        if (!pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &deadline))
            return true;
        still = cpu_ns(thread) == before_ns ? still + 1 : 0;
    }
    return false;
}
