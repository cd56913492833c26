/*
 * Usage: driven [unlinked]. A JIT whose map is left to the test. It prints its code's address, and
 * runs the code for each line "first CPU_MS" or "second CPU_MS", under a caller of that name.
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "workload.h"

/* push %rbp; mov %rsp, %rbp; dec %rdi; jnz back; pop %rbp; ret */
static const uint8_t linked[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
/* dec %rdi; jnz back; ret */
static const uint8_t unlinked[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};

static inline __attribute__((always_inline)) void run(void (*code)(long), long cpu_ms)
{
    /* Short rounds, so that some samples fall where the code enters and leaves. */
    for (long end = thread_cpu_ms() + cpu_ms; thread_cpu_ms() < end;)
        for (int i = 0; i < 100000; i++)
            code(2);
}

static FRAME void first(void (*code)(long), long cpu_ms)
{
    run(code, cpu_ms);
}

static FRAME void second(void (*code)(long), long cpu_ms)
{
    run(code, cpu_ms);
}

/* With a frame pointer, which code without one leaves in place. */
int main(int argc, char **argv)
{
    (void)argv;
    __asm__ volatile("" : : "r"(__builtin_frame_address(0)));
    void *code = mmap(NULL, sizeof(linked), PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED)
        abort();
    memcpy(code, argc > 1 ? unlinked : linked, argc > 1 ? sizeof(unlinked) : sizeof(linked));
    printf("%lx\n", (unsigned long)code);
    for (char line[64]; fflush(stdout) == 0 && fgets(line, sizeof(line), stdin); puts("done"))
        (line[0] == 'f' ? first : second)(code, strtol(line + strcspn(line, " "), NULL, 10));
    return 0;
}
