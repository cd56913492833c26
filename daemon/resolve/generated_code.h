/* Names a sampled process's generated code, and keeps its perf map and jitdump open for that. */
#pragma once

#include "kernel/programs.h"
#include "process/processes.h"
#include "process/roots.h"
#include "recording/health.h"

struct generated_code {
    const struct programs *programs;
    struct roots *roots;
    struct errands *errands;
    struct processes *processes;
    struct jit_readers *readers;
    struct jvm_maps *jvm_maps;
    struct health *health;
    struct process *process; /* may be NULL */
    const struct sample_record *sample;
    bool asked, unnamed; /* whether any address was asked for, and any had no name */
};

/* Fits struct generated_names, with a struct generated_code as its context. */
const char *generated_code_name(void *context, uint64_t address);
