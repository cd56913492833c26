/* Turns perf's records of mappings and processes into a batch's. */
#pragma once

#include "capture/batch.h"
#include "kernel/cpu_events.h"

void sideband_drain(struct cpu_events *events, struct batch *batch);
