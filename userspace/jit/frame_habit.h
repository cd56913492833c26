/*
 * How a process's generated code keeps its frames. A frame pointer that nothing maintains often
 * still points at some outer frame, and following it would skip callers unnoticed.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "jit/runtime.h"
#include "unwind_rule.h"

enum frame_habit {
    FRAMES_UNKNOWN,
    FRAMES_UNLINKED,
    FRAMES_LINKED,
    FRAMES_OF_TRAMPOLINES, /* CPython's, where they keep no frame pointer */
};

/* What the runtime alone tells; FRAMES_UNKNOWN if it takes a look at the process. */
enum frame_habit frame_habit_of(enum runtime runtime);

/* Reads its memory, which can hang. pc is in generated code that is mapped from code_start. */
enum frame_habit frame_habit_read(enum runtime runtime, pid_t tid, uint64_t code_start,
                                  uint64_t pc);

struct unwind_rule frame_habit_rule(enum frame_habit habit);
