/* What looks at a growing file tell about its size at other times. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    SIZE_HISTORY_SPANS = 16
};

/* The file had this size throughout. */
struct size_span {
    uint64_t from_ns, to_ns;
    uint64_t size;
};

/* Empty when zeroed. */
struct size_history {
    struct size_span spans[SIZE_HISTORY_SPANS];
    size_t count;
};

struct size_bounds {
    uint64_t least, most;
};

void size_history_add(struct size_history *history, struct size_span span);

/* Needs a span. Forgets what only earlier times would need. */
struct size_bounds size_history_at(struct size_history *history, uint64_t ns);
