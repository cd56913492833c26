/* Amounts over time, in bounded memory: where there are too many, near ones are summed. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* The amount is spread evenly over the length, which may be 0. */
struct span {
    int64_t start_ns; /* wall clock */
    uint64_t length_ns, amount;
    uint32_t row, what; /* only spans that agree in these are summed */
};

struct spans {
    GArray *all;
    unsigned limit;
    unsigned finished; /* so many, from the first, are widened and in order */
    uint64_t tick_ns;  /* shorter spans have been widened to this; 0 while all are as they came */
};

struct spans spans_new(unsigned limit);
void spans_clear(struct spans *spans);

void spans_add(struct spans *spans, struct span span);
/* Puts them in time order. */
void spans_finish(struct spans *spans);
