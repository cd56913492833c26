/*
 * Empties the kernel's rings on the event loop, which never waits for a file, and sends what they
 * held to the resolver in batches. It also decides when spans and windows end.
 */
#pragma once

#include <systemd/sd-event.h>

#include "budget/governor.h"
#include "kernel/extra_clock.h"
#include "resolve/resolver.h"

struct capture;

/* Starts sampling and tracing. It reads config as it goes. */
struct capture *capture_start(sd_event *loop, struct programs *programs, struct resolver *resolver,
                              struct extra_clock *extra_clock, struct governor *governor,
                              const struct config *config, GError **error);
/* Sends what is left, as the end of the last window. */
void capture_stop(struct capture *capture);

/* Call after config has changed. */
void capture_reconfigure(struct capture *capture);
/* Soon has all up to now written. The resolver reports the ticket when that is done. */
uint64_t capture_request_sync(struct capture *capture);

uint32_t capture_cpus(const struct capture *capture);
/* Why an online CPU is left out, or NULL. */
const char *capture_problem(const struct capture *capture);
