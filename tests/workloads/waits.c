/*
 * Usage: waits CASE [NUMBER]. Waits in a way that the tests know, beside a pool of idle threads.
 * A case that ends prints what it measured, and then stays until its input ends.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "workload.h"

#define US INT64_C(1000)
#define MS INT64_C(1000000)

enum {
    POOL_THREADS = 16
};

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t barrier;
static long number;

static void start(void *(*function)(void *), const char *name, void *argument)
{
    pthread_t thread;
    pthread_create(&thread, NULL, function, argument);
    pthread_setname_np(thread, name);
}

static inline __attribute__((always_inline)) int64_t nap(int64_t ns)
{
    int64_t start_ns = read_clock(CLOCK_MONOTONIC);
    nanosleep(&(struct timespec){ns / (1000 * MS), ns % (1000 * MS)}, NULL);
    return read_clock(CLOCK_MONOTONIC) - start_ns;
}

static FRAME void await_signal(void)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    for (;;)
        pthread_cond_wait(&never, &mutex);
}

static FRAME void *await_job(void *unused)
{
    await_signal();
    return unused;
}

static FRAME void *crunch(void *unused)
{
    for (;;)
        burn(1000000);
    return unused;
}

static void spin(void)
{
    for (long i = 0; i < number; i++)
        start(crunch, "cruncher", NULL);
}

static FRAME void sleep_holding_lock(void)
{
    nap(50 * MS);
}

static FRAME void *hold_lock(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&locks[0]);
        pthread_barrier_wait(&barrier);
        sleep_holding_lock();
        pthread_mutex_unlock(&locks[0]);
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

static FRAME void *need_lock(void *unused)
{
    for (;;) {
        pthread_barrier_wait(&barrier);
        pthread_mutex_lock(&locks[0]);
        pthread_mutex_unlock(&locks[0]);
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

static void mutex(void)
{
    start(hold_lock, "holder", NULL);
    start(need_lock, "needer", NULL);
}

static FRAME void *lock_both(void *first)
{
    pthread_mutex_lock(first);
    pthread_barrier_wait(&barrier);
    pthread_mutex_lock(first == &locks[0] ? &locks[1] : &locks[0]);
    return NULL;
}

static void deadlock(void)
{
    start(lock_both, "left", &locks[0]);
    start(lock_both, "right", &locks[1]);
}

static FRAME void produce(int out)
{
    do
        nap(100 * MS);
    while (write(out, "x", 1) == 1);
}

static FRAME void relay(int in, int out)
{
    for (char byte; read(in, &byte, 1) == 1 && (out < 0 || write(out, &byte, 1) == 1);)
        continue;
}

/* Each child ends when it finds its reader gone. */
static void chain(void)
{
    int near[2], far[2];
    if (pipe(near) < 0)
        exit(1);
    if (fork() != 0)
        relay(near[0], -1);
    close(near[0]);
    if (pipe(far) < 0)
        exit(1);
    if (fork() != 0) {
        prctl(PR_SET_NAME, "middle");
        relay(far[0], near[1]);
    } else {
        close(far[0]);
        prctl(PR_SET_NAME, "source");
        produce(far[1]);
    }
    _exit(0);
}

/* To a file without a name, in the working directory. */
static FRAME void commit(void)
{
    static const char page[4096];
    int fd = open(".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    for (int i = 0; pwrite(fd, page, sizeof(page), i % 256 * (off_t)sizeof(page)) > 0; i++)
        fsync(fd);
    exit(1);
}

static FRAME void *work_then_hang(void *unused)
{
    for (int i = 0; i < 300; i++) {
        burn(100000);
        nap(MS);
    }
    puts("stuck");
    await_signal();
    return unused;
}

static void stuck(void)
{
    start(work_then_hang, "worker", NULL);
}

static int64_t queued_ns(int schedstat)
{
    char text[64] = "";
    return pread(schedstat, text, sizeof(text) - 1, 0) > 0 ? strtol(strchr(text, ' '), NULL, 10)
                                                           : 0;
}

/* What the clock saw, without the time on a CPU or waiting for one. */
static inline __attribute__((always_inline)) int64_t blocked_in_naps(int schedstat, int count,
                                                                     int64_t ns)
{
    int64_t total_ns =
        queued_ns(schedstat) + read_clock(CLOCK_THREAD_CPUTIME_ID) - read_clock(CLOCK_MONOTONIC);
    for (int i = 0; i < count; i++)
        nap(ns);
    return total_ns + read_clock(CLOCK_MONOTONIC) - read_clock(CLOCK_THREAD_CPUTIME_ID) -
           queued_ns(schedstat);
}

static FRAME int64_t nap_50us(int schedstat)
{
    return blocked_in_naps(schedstat, 5000, 50 * US);
}

static FRAME int64_t nap_5ms(int schedstat)
{
    return blocked_in_naps(schedstat, 50, 5 * MS);
}

static FRAME int64_t nap_500ms(int schedstat)
{
    return blocked_in_naps(schedstat, 1, 500 * MS);
}

static void mix(void)
{
    int schedstat = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    int64_t brief_ns = 0, middling_ns = 0, long_ns = 0;
    prctl(PR_SET_TIMERSLACK, 1);
    for (long round = 0; round < number; round++) {
        brief_ns += nap_50us(schedstat);
        middling_ns += nap_5ms(schedstat);
        long_ns += nap_500ms(schedstat);
    }
    printf("%ld %ld %ld\n", brief_ns, middling_ns, long_ns);
}

static FRAME void *echo(void *pipes)
{
    relay(((int *)pipes)[0], ((int *)pipes)[3]);
    return NULL;
}

static FRAME void rare_stall(void)
{
    double start_s = (double)read_clock(CLOCK_REALTIME) / 1e9;
    nap(50 * MS);
    printf("%f %f\n", start_s, (double)read_clock(CLOCK_REALTIME) / 1e9);
}

static void stall(void)
{
    static int pipes[4];
    if (pipe(pipes) < 0 || pipe(pipes + 2) < 0)
        exit(1);
    start(echo, "echo", pipes);
    char byte = 0;
    for (long round = 0; round < number; round++) {
        for (int i = 0; i < 10000; i++)
            if (write(pipes[1], &byte, 1) != 1 || read(pipes[2], &byte, 1) != 1)
                exit(1);
        rare_stall();
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"spin", spin},    {"mutex", mutex}, {"deadlock", deadlock}, {"chain", chain},
                 {"fsync", commit}, {"stuck", stuck}, {"mix", mix},           {"stall", stall}};
    number = number_argument(argc, argv, 2);
    setlinebuf(stdout);
    pthread_barrier_init(&barrier, NULL, 2);
    for (size_t i = 0; argc > 1 && i < sizeof(cases) / sizeof(*cases); i++) {
        if (strcmp(argv[1], cases[i].name) != 0)
            continue;
        for (int thread = 0; thread < POOL_THREADS; thread++)
            start(await_job, "pool", NULL);
        cases[i].run();
        while (getchar() != EOF)
            continue;
        return 0;
    }
    return 2;
}
