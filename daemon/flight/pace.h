/* How often incidents are saved. A pure function of the waits and their times. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All zeros at first. */
struct pace {
    uint64_t saved_ns, seen_ns; /* when a wait was last admitted, and last offered */
    uint64_t pause_ns;
    uint64_t worst_ns; /* of the waits admitted since the last calm */
};

/*
 * Whether a wait of this length starts an incident. The pause after each doubles for as long as
 * waits keep coming, but a far worse wait than those before need not sit it out.
 */
bool pace_admits(struct pace *pace, uint64_t now_ns, uint64_t wait_ns);
