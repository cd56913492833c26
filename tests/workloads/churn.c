/*
 * Usage: churn PROCESSES [MICROSECONDS]. Starts that many processes, one after the other with that
 * pause between. Most end at once; one in fifty first runs this program again.
 */
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

static FRAME pid_t start(char *program)
{
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork): fork is far slower
    if (child == 0) {
        if (program)
            execl(program, program, NULL);
        _exit(program != NULL);
    }
    return child;
}

int main(int argc, char **argv)
{
    long pause_us = number_argument(argc, argv, 2);
    for (long left = number_argument(argc, argv, 1); left > 0; left--) {
        int status = 0;
        pid_t child = start(left % 50 ? NULL : argv[0]);
        if (child < 0 || waitpid(child, &status, 0) != child || status)
            abort();
        if (pause_us)
            usleep(pause_us);
    }
    return 0;
}
