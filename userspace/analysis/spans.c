#include "analysis/spans.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/order.h"

#define FINEST_TICK_NS NS_PER_MS
#define COARSEST_TICK_NS (1000 * NS_PER_S)

struct spans spans_new(unsigned limit)
{
    return (struct spans){.all = array_of(struct span), .limit = limit};
}

void spans_clear(struct spans *spans)
{
    g_array_unref(spans->all);
}

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    return order_of(a->start_ns, b->start_ns) ?: order_of(a->row, b->row) ?: order_of(a->what, b->what) ?: order_of(a->length_ns, b->length_ns);
}

/* Returns the earliest start among those that came after the last finish. */
static int64_t widen_new(struct spans *spans, struct span *all)
{
    int64_t earliest_ns = INT64_MAX;
    for (unsigned i = spans->finished; i < spans->all->len; i++) {
        struct span *span = &all[i];
        if (span->length_ns < spans->tick_ns) {
            span->start_ns += (int64_t)span->length_ns / 2;
            span->start_ns -= span->start_ns % (int64_t)spans->tick_ns;
            span->length_ns = spans->tick_ns;
        }
        earliest_ns = MIN(earliest_ns, span->start_ns);
    }
    return earliest_ns;
}

void spans_finish(struct spans *spans)
{
    struct span *all = (struct span *)(void *)spans->all->data;
    int64_t earliest_ns = widen_new(spans, all);
    /* Time goes on, so most of the older ones are in their places. */
    unsigned kept = spans->finished;
    while (kept && all[kept - 1].start_ns >= earliest_ns)
        kept--;
    if (kept < spans->all->len)
        qsort(all + kept, spans->all->len - kept, sizeof(*all), compare_spans);
    for (unsigned i = kept; i < spans->all->len; i++) {
        if (kept && compare_spans(&all[kept - 1], &all[i]) == 0)
            all[kept - 1].amount += all[i].amount;
        else
            all[kept++] = all[i];
    }
    g_array_set_size(spans->all, spans->finished = kept);
}

void spans_add(struct spans *spans, struct span span)
{
    if (span.amount)
        g_array_append_val(spans->all, span);
    if (spans->all->len < spans->limit)
        return;
    spans_finish(spans);
    while (spans->all->len > spans->limit / 4 * 3 && spans->tick_ns < COARSEST_TICK_NS) {
        spans->tick_ns = MAX(10 * spans->tick_ns, FINEST_TICK_NS);
        spans->finished = 0;
        spans_finish(spans);
    }
    /* So many are distinct that time is not what tells them apart. */
    spans->limit = MAX(spans->limit, spans->all->len / 3 * 4);
}
