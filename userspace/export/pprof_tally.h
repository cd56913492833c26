/* What pprof.c gathers and pprof_part.c writes. */
#pragma once

#include "export/code_table.h"
#include "export/pprof.h"

enum pprof_label {
    PPROF_PID,
    PPROF_TID,
    PPROF_PROCESS, /* this one and those below are texts */
    PPROF_THREAD,
    PPROF_UNIT,
    PPROF_CONTAINER,
    PPROF_POD,
    PPROF_STATE,
    PPROF_LABELS,
};

struct pprof_key {
    uint32_t stack, label_set;
};

struct pprof_value {
    uint64_t count, ns;
};

struct pprof {
    enum stack_kind kind;
    enum pprof_labels labels;
    int64_t period_ns;
    struct code_table *code;
    struct intern *label_sets; /* of uint32_t[PPROF_LABELS], where 0 is no label */
    struct intern *keys;
    GArray *values;            /* by the numbers of keys */
    GArray *thread_label_sets; /* of the latest view, by thread and state */
};
