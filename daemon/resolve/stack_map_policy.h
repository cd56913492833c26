/* When to give the kernel a fresh stack map, and of what size. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Stacks count as live if they were sampled within one review period. */
#define STACK_MAP_REVIEW_NS (10 * INT64_C(1000000000))

struct stack_map_load {
    uint32_t capacity, least, most;
    uint32_t stacks; /* that the daemon has been sent; more than the capacity if they spilled */
    uint64_t age_ns;
    bool reviewed; /* a review period has just ended, and live is set */
    uint32_t live;
    bool daemon_table_full;
};

/* The fresh map's capacity, or 0 to keep the present map. */
uint32_t stack_map_next_capacity(const struct stack_map_load *load);
