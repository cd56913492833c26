/*
 * Usage: secrets CPU_MS. Fills its stack with the first 8 bytes of its input. Below those it
 * computes, enters the kernel and naps; then it prints a line and blocks until its input ends.
 */
#include <sys/random.h>
#include <unistd.h>

#include "workload.h"

static FRAME void keep_secret(long cpu_ms)
{
    char bytes[4096];
    while (thread_cpu_ms() < cpu_ms) {
        burn(2000000);
        for (int i = 0; i < 100; i++)
            if (getrandom(bytes, sizeof(bytes), 0) < 0)
                abort();
        usleep(2000);
    }
    puts("done");
    (void)fflush(stdout);
    while (getchar() != EOF)
        continue;
}

int main(int argc, char **argv)
{
    uint64_t secret;
    volatile uint64_t copies[2048];
    if (fread(&secret, sizeof(secret), 1, stdin) != 1)
        return 1;
    for (size_t i = 0; i < sizeof(copies) / sizeof(*copies); i++)
        copies[i] = secret;
    keep_secret(number_argument(argc, argv, 1));
    return copies[0] != secret;
}
