/* Finding a probe's sites. Private to probe.c. */
#pragma once

#include "probes/probe.h"

/* Adds a site if its name matches, and its place is new. */
void probe_offer_site(struct probe *probe, const char *name, uint64_t place,
                      uint64_t semaphore_offset);

bool find_kernel_sites(struct probe *probe, GError **error);
bool find_tracepoint_sites(struct probe *probe, GError **error);
bool find_user_sites(struct probe *probe, uint32_t pid, GError **error);
