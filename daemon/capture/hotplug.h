/* Gives a CPU its perf events each time it comes online, and accounts for the time without. */
#pragma once

#include "capture/batch.h"
#include "kernel/cpu_events.h"
#include "kernel/extra_clock.h"

struct hotplug;

struct hotplug *hotplug_new(struct programs *programs, struct cpu_events *events,
                            struct extra_clock *extra_clock);
void hotplug_free(struct hotplug *hotplug);

/* Returns whether a CPU came or went since the last call. It makes no system call if none did. */
bool hotplug_follow(struct hotplug *hotplug, struct batch *batch);
/* Why an online CPU lacks its events, or NULL. It is tried again every few seconds. */
const char *hotplug_problem(const struct hotplug *hotplug);
