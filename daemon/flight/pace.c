#include "flight/pace.h"

#include <glib.h>

#include "base/clock.h"

#define FIRST_PAUSE_NS (10 * NS_PER_S)
#define LONGEST_PAUSE_NS (3600 * NS_PER_S)

enum {
    FAR_WORSE = 4,
    /* A calm of this many pauses ends the back-off. */
    CALM_PAUSES = 2,
};

bool pace_admits(struct pace *pace, uint64_t now_ns, uint64_t wait_ns)
{
    if (now_ns - pace->seen_ns >= CALM_PAUSES * pace->pause_ns)
        *pace = (struct pace){0};
    pace->seen_ns = now_ns;
    uint64_t pause_ns = wait_ns / FAR_WORSE >= pace->worst_ns ? MIN(pace->pause_ns, FIRST_PAUSE_NS)
                                                              : pace->pause_ns;
    if (now_ns - pace->saved_ns < pause_ns)
        return false;
    pace->saved_ns = now_ns;
    pace->pause_ns = CLAMP(2 * pace->pause_ns, FIRST_PAUSE_NS, LONGEST_PAUSE_NS);
    pace->worst_ns = MAX(pace->worst_ns, wait_ns);
    return true;
}
