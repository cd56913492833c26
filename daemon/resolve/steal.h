/* The time that a hypervisor took from each CPU, as /proc/stat reports it. */
#pragma once

#include "recording/writer.h"

/* Starts as zeros. */
struct steal_meter {
    GArray *ticks; /* uint64_t by CPU */
    uint64_t read_ns;
};

void steal_meter_clear(struct steal_meter *meter);
/* Writes what was taken since the last call. */
void steal_meter_write(struct steal_meter *meter, struct rec_writer *writer, uint64_t now_ns);
