/*
 * Usage: crowd PROCESSES MAPPINGS. Maps that many pages of code, none beside another, and forks
 * that many sleeping children. Then it spins for a moment, prints a line, and waits for its input
 * to end, as the children do.
 */
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

static FRAME void await_end(void)
{
    while (getchar() != EOF)
        continue;
}

int main(int argc, char **argv)
{
    for (long left = number_argument(argc, argv, 2); left > 0; left--) {
        /* The kernel would merge neighbours of the same kind. */
        int access = PROT_EXEC | PROT_READ | (left % 2 ? PROT_WRITE : 0);
        if (mmap(NULL, 1, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
            abort();
        burn(10000);
    }
    for (long left = number_argument(argc, argv, 1); left > 0; left--) {
        pid_t child = fork();
        if (child < 0)
            abort();
        if (child == 0) {
            await_end();
            return 0;
        }
    }
    while (thread_cpu_ms() < 100)
        burn(100000);
    puts("ready");
    (void)fflush(stdout);
    await_end();
    while (wait(NULL) > 0)
        continue;
    return 0;
}
