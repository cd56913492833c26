/* Usage: shapes SHAPE CPU_MS [DEPTH]. Spends its time under a call chain that the tests know. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

enum {
    ROUNDS = 500000
};

struct job {
    long cpu_ms, depth;
    char **argv;
};

static FRAME void leaf(long rounds)
{
    burn(rounds);
}

static FRAME void spin(const struct job *job)
{
    while (thread_cpu_ms() < job->cpu_ms)
        leaf(ROUNDS);
}

static FRAME void descend(const struct job *job, long depth) /* NOLINT(misc-no-recursion) */
{
    if (depth > 1)
        descend(job, depth - 1);
    else
        spin(job);
}

static FRAME void recurse(const struct job *job)
{
    descend(job, job->depth);
}

static FRAME void three_parts(long rounds)
{
    leaf(3 * rounds);
}

static FRAME void one_part(long rounds)
{
    leaf(rounds);
}

/* The rounds vary, so that the loop cannot fall in step with the sampling timer. */
static FRAME void split(const struct job *job)
{
    for (long i = 0; thread_cpu_ms() < job->cpu_ms; i++) {
        long rounds = 20000 + i * 7919 % 100000;
        three_parts(rounds);
        one_part(rounds);
    }
}

static FRAME int compare(const void *left, const void *right)
{
    burn(ROUNDS / 10);
    return *(const int *)left - *(const int *)right;
}

static FRAME void sort(const struct job *job)
{
    while (thread_cpu_ms() < job->cpu_ms) {
        int numbers[] = {5, 2, 7, 1, 8, 3, 6, 4};
        qsort(numbers, sizeof(numbers) / sizeof(*numbers), sizeof(*numbers), compare);
    }
}

static FRAME void copy(const struct job *job)
{
    static char buffers[2][1 << 16];
    while (thread_cpu_ms() < job->cpu_ms)
        for (int i = 0; i < 200; i++)
            memcpy(buffers[i % 2], buffers[1 - i % 2], sizeof(*buffers));
}

/* The coarse clock stays in the vDSO whatever the clock source. */
static FRAME void vdso(const struct job *job)
{
    struct timespec now;
    while (thread_cpu_ms() < job->cpu_ms)
        for (int i = 0; i < 50000; i++)
            clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

/* labs() is so short that its PLT stub takes a good share of the time. */
static FRAME void plt(const struct job *job)
{
    while (thread_cpu_ms() < job->cpu_ms)
        for (long i = 0; i < ROUNDS; i++)
            __asm__ volatile("" : : "r"(labs(i)));
}

static FRAME void on_signal(int number)
{
    (void)number;
    leaf(4L * ROUNDS);
}

static FRAME void signalled(const struct job *job)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    while (thread_cpu_ms() < job->cpu_ms)
        kill(getpid(), SIGUSR1);
}

/* The signals mostly find a leaf, which on arm64 has its return address in a register. */
static FRAME void interrupted(const struct job *job)
{
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = on_signal}, NULL);
    while (thread_cpu_ms() < job->cpu_ms) {
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 1}, NULL);
        leaf(8L * ROUNDS);
    }
}

static FRAME void system_call(const struct job *job)
{
    static char buffer[1 << 17];
    while (thread_cpu_ms() < job->cpu_ms)
        if (getrandom(buffer, sizeof(buffer), 0) < 0)
            abort();
}

static FRAME void *worker(void *job)
{
    pthread_setname_np(pthread_self(), "worker");
    spin(job);
    return NULL;
}

static FRAME void threads(const struct job *job)
{
    pthread_t workers[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&workers[i], NULL, worker, (void *)job);
    for (int i = 0; i < 3; i++)
        pthread_join(workers[i], NULL);
}

static FRAME void in_child(const struct job *job)
{
    spin(job);
}

/* Prints the child's pid. */
static FRAME void forked(const struct job *job)
{
    pid_t child = fork();
    if (child == 0) {
        in_child(job);
        return;
    }
    printf("%d\n", child);
    waitpid(child, NULL, 0);
}

/* Goes on to run the rest of its arguments. */
static FRAME void before_exec(const struct job *job)
{
    spin(job);
    execv(job->argv[3], job->argv + 3);
    abort();
}

/* Waits for input before and after, so that its accounts can be read at rest. */
static FRAME void gated(const struct job *job)
{
    getchar();
    spin(job);
    puts("done");
    fflush(stdout);
    getchar();
}

static FRAME int compare_forever(const void *left, const void *right)
{
    puts("there");
    fflush(stdout);
    leaf(INT64_MAX);
    return *(const int *)left - *(const int *)right;
}

static FRAME void sort_on_signal(int number)
{
    int numbers[] = {number, 2, 7, 1, 8};
    qsort(numbers, sizeof(numbers) / sizeof(*numbers), sizeof(*numbers), compare_forever);
}

/* Stays at one point, under a signal frame and a callback, for a debugger to look at. */
static FRAME void stay(const struct job *job)
{
    (void)job;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = sort_on_signal}, NULL);
    kill(getpid(), SIGUSR1);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(const struct job *job);
    } shapes[] = {
        {"spin", spin},       {"recurse", recurse},     {"split", split},
        {"sort", sort},       {"copy", copy},           {"vdso", vdso},
        {"plt", plt},         {"signalled", signalled}, {"system_call", system_call},
        {"threads", threads}, {"forked", forked},       {"before_exec", before_exec},
        {"gated", gated},     {"stay", stay},           {"interrupted", interrupted},
    };
    struct job job = {number_argument(argc, argv, 2), number_argument(argc, argv, 3), argv};
    for (size_t i = 0; argc > 1 && i < sizeof(shapes) / sizeof(*shapes); i++) {
        if (strcmp(argv[1], shapes[i].name) == 0) {
            shapes[i].run(&job);
            return 0;
        }
    }
    fputs("Usage: shapes SHAPE CPU_MS [DEPTH]\n", stderr);
    return 2;
}
