/* Shares time out among recordings that overlap, so that nothing is read twice. */
#pragma once

#include "profctl/inventory.h"

struct piece {
    const struct holding *holding;
    uint64_t since_ns, until_ns; /* on its clock */
    bool cut_short;              /* as in a view */
    int64_t order_ns;
};

/* Of a holding: where it has any data, or where it has every scheduler event (struct rec_traced).
 */
typedef GArray *spans_fn(void *context, const struct holding *holding, bool traced);

struct piece_rules {
    bool wants_events; /* so a recording that has them goes first */
    spans_fn *spans;   /* asked only about holdings that overlap another */
    void *context;
};

/*
 * The pieces (struct piece) of the holdings that overlap the range, oldest first. They point into
 * holdings. Whole recordings go before partial ones, windows before incidents, and long before
 * short. Sets hidden to a partial recording that gave way to another such, if there is any.
 */
GArray *pieces_plan(const GArray *holdings, struct range range, const struct piece_rules *rules,
                    const struct holding **hidden);
/* One for each holding in the range, overlaps and all, in the same order. */
GArray *pieces_whole(const GArray *holdings, struct range range);
