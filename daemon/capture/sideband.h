/* Turns perf's records of mappings and processes into a batch's. */
#pragma once

#include "capture/batch.h"
#include "kernel/cpu_events.h"

void sideband_drain(struct cpu_events *events, struct batch *batch);
/* Records may be missing from time_ns until now. */
void sideband_note_loss(struct batch *batch, uint64_t time_ns);
