/*
 * Usage: stolen MILLISECONDS MEBIBYTES. For each line of standard input, reads the clock for that
 * long, 30 frames deep, and roams a working set meanwhile. Then it prints on one line the start and
 * the length in nanoseconds of each pause, which is time that an interrupt took from it.
 */
#include <string.h>

#include "workload.h"

enum {
    LEAST_PAUSE_NS = 1500,
    MOST_PAUSES = 1 << 16,
    LINE_BYTES = 64,
};

static struct {
    int64_t start_ns, ns;
} pauses[MOST_PAUSES];
static int64_t duration_ns;
static volatile char *working_set;
static size_t lines;

static FRAME int watch(void)
{
    int count = 0;
    uint64_t random = 1;
    int64_t last_ns = read_clock(CLOCK_MONOTONIC);
    for (int64_t end_ns = last_ns + duration_ns; last_ns < end_ns && count < MOST_PAUSES;) {
        for (int i = 0; lines && i < 4; i++) {
            random = random * 6364136223846793005 + 1442695040888963407;
            working_set[(random >> 32) % lines * LINE_BYTES]++;
        }
        int64_t now_ns = read_clock(CLOCK_MONOTONIC);
        pauses[count].start_ns = last_ns;
        pauses[count].ns = now_ns - last_ns;
        count += now_ns - last_ns >= LEAST_PAUSE_NS;
        last_ns = now_ns;
    }
    return count;
}

/* Each is a function of its own, with a frame and some code, as in a real program. */
#define LEVEL(name, callee)                                   \
    static FRAME __attribute__((aligned(512))) int name(void) \
    {                                                         \
        volatile char locals[96];                             \
        locals[0] = 0;                                        \
        return callee() + locals[0];                          \
    }
#define FIVE(name, callee) \
    LEVEL(name##1, callee) \
    LEVEL(name##2, name##1) LEVEL(name##3, name##2) LEVEL(name##4, name##3) LEVEL(name, name##4)

FIVE(e, watch)
FIVE(d, e)
FIVE(c, d)
FIVE(b, c)
FIVE(a, b)

int main(int argc, char **argv)
{
    duration_ns = number_argument(argc, argv, 1) * 1000000;
    lines = ((size_t)number_argument(argc, argv, 2) << 20) / LINE_BYTES;
    char *memory = malloc(lines * LINE_BYTES + 1);
    working_set = memset(memory, 1, lines * LINE_BYTES);
    stay_on(sched_getcpu());
    while (getchar() != EOF) {
        for (int i = 0, count = a(); i < count; i++)
            printf("%ld %ld ", (long)pauses[i].start_ns, (long)pauses[i].ns);
        puts("");
        fflush(stdout);
    }
    free(memory);
    return 0;
}
