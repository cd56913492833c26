/*
 * Usage: spawner COUNT. For each line of standard input, forks and executes /bin/true that many
 * times, and prints the count and the nanoseconds of CPU time that it and its children took.
 */
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

static int64_t cpu_ns(void)
{
    struct rusage children;
    getrusage(RUSAGE_CHILDREN, &children);
    int64_t seconds = children.ru_utime.tv_sec + children.ru_stime.tv_sec;
    int64_t us = children.ru_utime.tv_usec + children.ru_stime.tv_usec;
    return read_clock(CLOCK_PROCESS_CPUTIME_ID) + (seconds * 1000000 + us) * 1000;
}

int main(int argc, char **argv)
{
    long count = number_argument(argc, argv, 1);
    stay_on(sched_getcpu());
    while (getchar() != EOF) {
        int64_t start_ns = cpu_ns();
        for (long i = 0; i < count; i++) {
            if (fork() == 0)
                _exit(execl("/bin/true", "true", NULL));
            wait(NULL);
        }
        printf("%ld %ld\n", count, (long)(cpu_ns() - start_ns));
        fflush(stdout);
    }
    return 0;
}
