/* Usage: generated CPU_MS. The smallest JIT: runs one generated function, named in a perf map. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "workload.h"

#ifdef __aarch64__
/* stp x29, x30, [sp, #-48]!; mov x29, sp; subs x0, x0, #1; b.ne back; ldp x29, x30, [sp], #48; ret
 */
static const uint32_t countdown[] = {0xa9bd7bfd, 0x910003fd, 0xf1000400,
                                     0x54ffffe1, 0xa8c37bfd, 0xd65f03c0};
#else
/* push %rbp; mov %rsp, %rbp; dec %rdi; jnz back; pop %rbp; ret */
static const uint8_t countdown[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff,
                                    0xcf, 0x75, 0xfb, 0x5d, 0xc3};
#endif

int main(int argc, char **argv)
{
    char *code = mmap(NULL, sizeof(countdown), PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[64];
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "we");
    if (code == MAP_FAILED || !map)
        abort();
    memcpy(code, countdown, sizeof(countdown));
    __builtin___clear_cache(code, code + sizeof(countdown));
    fprintf(map, "%lx %zx countdown\n", (unsigned long)code, sizeof(countdown));
    fclose(map);

    while (thread_cpu_ms() < number_argument(argc, argv, 1))
        ((void (*)(long))code)(1000000);
    return 0;
}
