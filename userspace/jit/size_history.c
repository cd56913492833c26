#include "jit/size_history.h"

#include <glib.h>
#include <string.h>

/* Losing a span widens the bounds, and leaves them true. */
static void drop(struct size_history *history, size_t at)
{
    struct size_span *span = &history->spans[at];
    memmove(span, span + 1, (--history->count - at) * sizeof *span);
}

void size_history_add(struct size_history *history, struct size_span span)
{
    if (history->count) {
        struct size_span *last = &history->spans[history->count - 1];
        if (last->size == span.size) {
            last->to_ns = span.to_ns;
            return;
        }
        span.from_ns = MAX(span.from_ns, last->to_ns + 1);
    }
    if (history->count == SIZE_HISTORY_SPANS)
        drop(history, 1);
    history->spans[history->count++] = span;
}

struct size_bounds size_history_at(struct size_history *history, uint64_t ns)
{
    while (history->count > 1 && history->spans[1].from_ns <= ns)
        drop(history, 0);
    size_t after = 0;
    while (after + 1 < history->count && history->spans[after].to_ns < ns)
        after++;
    return (struct size_bounds){
        .least = history->spans[0].from_ns <= ns ? history->spans[0].size : 0,
        .most = history->spans[after].size,
    };
}
