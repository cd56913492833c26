/* Which files must go. A pure function of the windows and the limits. */
#pragma once

#include "store/window.h"

/* A file goes if it is older than age_ns at now_ns, on the wall clock. */
struct expiry {
    int64_t now_ns;
    uint64_t age_ns;
};

struct retention_limits {
    uint64_t bytes, age_ns;
    int64_t now_ns;  /* wall clock */
    uint64_t latest; /* the number of the last window to end, which the size limit spares */
};

struct removal {
    uint64_t number;
    struct window_name name;
    enum window_part part;
};

uint64_t retention_total_bytes(const GArray *windows);

/* Less than retain_bytes where that leaves the reserve free. If nothing would, history stays. */
uint64_t retention_size_limit(uint64_t retain_bytes, uint64_t own_bytes, struct disk_space space);

/* Takes the windows oldest first, and returns struct removal in the order of removing. */
GArray *retention_plan(const GArray *windows, const struct retention_limits *limits);
