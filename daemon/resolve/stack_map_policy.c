#include "resolve/stack_map_policy.h"

#include <glib.h>

enum {
    GROWTH = 4,
    /* A map that fills within this many review periods is too small; else it is only stale. */
    QUICK_FILL_PERIODS = 6,
    /* Wide enough apart that a map which has just grown is not shrunk again. */
    SHRINK_BELOW_ONE_IN = 64,
    ROOM_AFTER_SHRINKING = 16,
};

static uint32_t within_bounds(const struct stack_map_load *load, uint64_t capacity)
{
    return (uint32_t)MAX(MIN(capacity, load->most), load->least);
}

uint32_t stack_map_next_capacity(const struct stack_map_load *load)
{
    uint32_t present = within_bounds(load, load->capacity);
    if (load->stacks >= load->capacity - load->capacity / 4) {
        if (load->age_ns >= QUICK_FILL_PERIODS * STACK_MAP_REVIEW_NS)
            return present;
        uint32_t grown = within_bounds(load, (uint64_t)GROWTH * MAX(load->capacity, load->stacks));
        if (grown > load->capacity)
            return grown;
    }
    if (load->reviewed && load->live <= load->capacity / SHRINK_BELOW_ONE_IN) {
        uint32_t shrunk = within_bounds(load, (uint64_t)ROOM_AFTER_SHRINKING * load->live);
        if (shrunk < load->capacity)
            return shrunk;
    }
    return present != load->capacity || load->daemon_table_full ? present : 0;
}
