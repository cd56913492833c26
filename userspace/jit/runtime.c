#include "jit/runtime.h"

#include <fnmatch.h>
#include <glib.h>
#include <string.h>

static const struct {
    const char *files[8];
    const char *map_advice;
    const char *gap_advice;
    const char *frame_pointer_advice;
} runtimes[] = {
    [RUNTIME_NONE] =
        {
            .map_advice = "generated code has no names: have the program write /tmp/perf-PID.map "
                          "or a jitdump",
            .frame_pointer_advice = "stacks end in generated code: have it keep frame pointers",
        },
    [RUNTIME_NODE] =
        {
            .files = {"node", "nodejs", "node[0-9][0-9]", "node-[0-9][0-9]", "libnode.so*"},
            .map_advice = "JavaScript has no names: run node with --perf-basic-prof "
                          "--interpreted-frames-native-stack",
        },
    [RUNTIME_CHROMIUM] =
        {
            .files = {"chrome", "chromium", "chromium-browser", "*headless[-_]shell", "electron",
                      "msedge", "libcef.so"},
            .map_advice = "JavaScript has no names: run Chromium or Electron with --no-sandbox "
                          "--js-flags='--perf-basic-prof --interpreted-frames-native-stack'",
        },
    [RUNTIME_JVM] =
        {
            .files = {"libjvm.so"},
            .map_advice = "Java methods have no names: set jvm-attach = on, or run sudo profctl "
                          "snapshot --jvm-attach --pid PID --duration 10s (JDK 17 or later)",
            .frame_pointer_advice = "stacks end in Java code: run java with "
                                    "-XX:+PreserveFramePointer",
        },
    [RUNTIME_DOTNET] =
        {
            .files = {"libcoreclr.so", "memfd:doublemapper"},
            .map_advice = ".NET methods have no names: run it with DOTNET_PerfMapEnabled=3, and "
                          "with DOTNET_ReadyToRun=0 for precompiled ones",
            .gap_advice = "precompiled .NET methods have no names: run it with DOTNET_ReadyToRun=0",
        },
    [RUNTIME_LUAJIT] =
        {
            .files = {"luajit", "luajit-[0-9]*", "libluajit-*.so*"},
            .map_advice = "Lua traces have no names: build LuaJIT with "
                          "XCFLAGS=-DLUAJIT_USE_PERFTOOLS",
            .frame_pointer_advice = "stacks end in Lua traces: LuaJIT has no option to keep frame "
                                    "pointers",
        },
    [RUNTIME_ERLANG] =
        {
            .files = {"beam.smp", "beam.*.smp"},
            .map_advice = "Erlang functions have no names: run erl with +JPperf true",
            .frame_pointer_advice = "stacks end in Erlang code: run erl with +JPperf true "
                                    "(OTP 25 or later)",
        },
};

enum runtime runtime_of_file(const char *path)
{
    const char *slash = strrchr(path, '/');
    g_autofree char *name = g_strdup(slash ? slash + 1 : path);
    if (g_str_has_suffix(name, " (deleted)"))
        *strrchr(name, ' ') = '\0';
    for (size_t runtime = 0; runtime < G_N_ELEMENTS(runtimes); runtime++)
        for (const char *const *file = runtimes[runtime].files; *file; file++)
            if (fnmatch(*file, name, 0) == 0)
                return (enum runtime)runtime;
    return RUNTIME_NONE;
}

const char *runtime_map_advice(enum runtime runtime)
{
    return runtimes[runtime].map_advice;
}

const char *runtime_gap_advice(enum runtime runtime)
{
    return runtimes[runtime].gap_advice;
}

const char *runtime_frame_pointer_advice(enum runtime runtime)
{
    return runtimes[runtime].frame_pointer_advice;
}
