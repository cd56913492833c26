/* Decides when a JVM is asked for a fresh perf map, and waits a moment for it. */
#pragma once

#include <stdbool.h>

#include "jit/jvm_attach.h"

struct jvm_maps;

/* No JVM may be asked at first. */
struct jvm_maps *jvm_maps_new(void);
void jvm_maps_free(struct jvm_maps *maps);

/* These two are safe to call from any thread. until_ns is monotonic, and replaces the last. */
void jvm_maps_allow_all(struct jvm_maps *maps, bool allowed);
void jvm_maps_allow(struct jvm_maps *maps, pid_t pid, uint64_t until_ns);

/* One JVM's past requests. All zeros at first. */
struct jvm_requests {
    uint64_t asked_ns, paid_until_ns, pause_ns;
    char *problem; /* of the last one; the holder frees it */
};

/* Whether to ask now, for the sake of a frame sampled at sample_ns. */
bool jvm_maps_is_due(struct jvm_maps *maps, const struct jvm_requests *requests, pid_t pid,
                     uint64_t sample_ns, bool has_name);
/* Returns whether the map was written. The target's group is looked up. */
bool jvm_maps_ask(struct jvm_maps *maps, struct jvm_requests *requests, struct jvm_target target);
