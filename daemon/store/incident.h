/* A long run-queue wait and the events around it, on their way to becoming a file. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "records.h"

struct trigger {
    uint32_t pid, tid;
    uint64_t start_ns, wait_ns;
    bool ongoing; /* the thread was still waiting after wait_ns */
    char process_name[TASK_NAME_BYTES + 1], name[TASK_NAME_BYTES + 1];
};

struct incident {
    struct trigger trigger;
    uint64_t threshold_ns;
    int64_t realtime_offset_ns;
    GPtrArray *batches; /* GBytes of struct event_batch; at least one. They set its span */
};

static inline void incident_free(struct incident *incident)
{
    if (incident)
        g_ptr_array_unref(incident->batches);
    g_free(incident);
}
