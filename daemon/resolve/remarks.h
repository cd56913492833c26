/* Explains why a process's stacks lack names or callers: in its recording, and lately in status. */
#pragma once

#include "process/processes.h"
#include "recording/writer.h"

struct remarks;

struct remarks *remarks_new(void);
void remarks_free(struct remarks *remarks);

void remarks_begin_window(struct remarks *remarks, struct rec_writer *writer);

struct shortcoming {
    bool unnamed_generated_code;
    bool cut_in_generated_code;
};

/* For a sample, now in the recording under thread, that is truncated or has unnamed frames. */
void remarks_explain(struct remarks *remarks, struct process *process,
                     const struct sample_record *sample, uint32_t thread,
                     struct shortcoming shortcoming);

/* The latest few, as strings. Safe to call from any thread. */
GPtrArray *remarks_latest(struct remarks *remarks);
