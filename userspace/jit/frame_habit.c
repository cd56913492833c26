#include "jit/frame_habit.h"

#include <fcntl.h>
#include <glib.h>
#include <string.h>

#include "base/fd.h"
#include "jit/jvm_flag.h"
#include "unwind_generated.h"

enum {
    BYTES_BEFORE_PC = 4096,
    BYTES_AFTER_PC = 16,
};

enum frame_habit frame_habit_of(enum runtime runtime)
{
    if (runtime == RUNTIME_LUAJIT)
        return FRAMES_UNLINKED;
    return runtime_frame_pointer_advice(runtime) ? FRAMES_UNKNOWN : FRAMES_LINKED;
}

/* A compiler that keeps frame pointers starts its functions with them. */
static enum frame_habit habit_near(int memory_fd, uint64_t code_start, uint64_t pc)
{
    static const struct {
        const char *code;
        size_t size;
        enum frame_habit habit;
    } signs[] = {
#if ARCH_ARM64
        /* mov x29, sp */
        {"\xfd\x03\x00\x91", 4, FRAMES_LINKED},
#else
        /* sub $8,%rsp; call *%rcx; add $8,%rsp; ret */
        {"\x48\x83\xec\x08\xff\xd1\x48\x83\xc4\x08\xc3", 11, FRAMES_OF_TRAMPOLINES},
        /* push %rbp; mov %rsp,%rbp, in both encodings */
        {"\x55\x48\x89\xe5", 4, FRAMES_LINKED},
        {"\x55\x48\x8b\xec", 4, FRAMES_LINKED},
#endif
    };
    char code[BYTES_BEFORE_PC + BYTES_AFTER_PC];
    uint64_t before = MIN(pc - code_start, BYTES_BEFORE_PC);
    ssize_t length = pread(memory_fd, code, before + BYTES_AFTER_PC, (off_t)(pc - before));
    for (size_t i = 0; length > 0 && i < G_N_ELEMENTS(signs); i++)
        if (memmem(code, length, signs[i].code, signs[i].size))
            return signs[i].habit;
    return FRAMES_UNLINKED;
}

enum frame_habit frame_habit_read(enum runtime runtime, pid_t tid, uint64_t code_start, uint64_t pc)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/mem", tid);
    auto_fd int memory_fd = open(path, O_RDONLY | O_CLOEXEC);
    if (runtime != RUNTIME_JVM)
        return habit_near(memory_fd, code_start, pc);
    return jvm_flag_is_on(tid, memory_fd, "PreserveFramePointer") ? FRAMES_LINKED : FRAMES_UNLINKED;
}

struct unwind_rule frame_habit_rule(enum frame_habit habit)
{
    if (habit == FRAMES_OF_TRAMPOLINES)
        return unwind_rule_from_sp(sizeof(uint64_t));
    return (struct unwind_rule){.kind =
                                    habit == FRAMES_LINKED ? UNWIND_NO_RULES : UNWIND_UNSUPPORTED};
}
