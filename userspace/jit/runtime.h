/* Runtimes that generate code, and what each needs before its frames can be named and walked. */
#pragma once

enum runtime {
    RUNTIME_NONE,
    RUNTIME_NODE,
    RUNTIME_CHROMIUM,
    RUNTIME_JVM,
    RUNTIME_DOTNET,
    RUNTIME_LUAJIT,
    RUNTIME_ERLANG,
};

/* From the path or base name of a mapped file, which may end in " (deleted)". */
enum runtime runtime_of_file(const char *path);

/* One line each. For RUNTIME_NONE they fit any program that generates code. */
const char *runtime_map_advice(enum runtime runtime);
/* For code that its map leaves out; NULL if there is nothing to say. */
const char *runtime_gap_advice(enum runtime runtime);
/* NULL if the runtime always keeps frame pointers. */
const char *runtime_frame_pointer_advice(enum runtime runtime);
