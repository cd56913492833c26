#include "profctl/pieces.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/order.h"

struct planner {
    const struct piece_rules *rules;
    GArray *pieces;
    const struct holding **hidden;
};

static int compare_origins(const struct holding *a, const struct holding *b)
{
    return g_strcmp0(a->host, b->host) ?: g_strcmp0(a->boot_id, b->boot_id);
}

static int by_origin_and_start(const void *left, const void *right)
{
    const struct holding *a = *(void *const *)left, *b = *(void *const *)right;
    return compare_origins(a, b) ?: order_of(a->start_ns, b->start_ns) ?: strcmp(a->path, b->path);
}

static int by_merit(const void *left, const void *right)
{
    const struct holding *a = *(void *const *)left, *b = *(void *const *)right;
    int order = order_of(a->partial, b->partial) ?: order_of(a->incident, b->incident);
    order = order ?: order_of(b->end_ns - b->start_ns, a->end_ns - a->start_ns);
    return order ?: strcmp(a->path, b->path);
}

static int by_order(const void *left, const void *right)
{
    const struct piece *a = left, *b = right;
    return order_of(a->order_ns, b->order_ns);
}

static struct piece *piece_at(const GArray *pieces, unsigned place)
{
    return &g_array_index(pieces, struct piece, place);
}

/* Adds to taken, which is in order, what it still lacks of a span. */
static void take(struct planner *planner, GArray *taken, const struct holding *holding,
                 struct rec_traced span)
{
    for (unsigned place = 0; span.start_ns < span.end_ns; place++) {
        const struct piece *next = place < taken->len ? piece_at(taken, place) : NULL;
        if (!next || next->since_ns > span.start_ns) {
            struct piece piece = {holding, span.start_ns,
                                  MIN(span.end_ns, next ? next->since_ns : UINT64_MAX), false, 0};
            next = piece_at(g_array_insert_val(taken, place, piece), place);
        } else if (next->until_ns > span.start_ns && next->holding->partial &&
                   next->holding != holding) {
            *planner->hidden = holding;
        }
        span.start_ns = MAX(span.start_ns, next->until_ns);
    }
}

static void take_all(struct planner *planner, GArray *taken, const struct holding *holding,
                     bool traced)
{
    g_autoptr(GArray) spans = planner->rules->spans(planner->rules->context, holding, traced);
    array_each (struct rec_traced, span, spans)
        take(planner, taken, holding, *span);
}

static void join_pieces(GArray *pieces, const GArray *taken)
{
    unsigned first = pieces->len;
    array_each (struct piece, piece, taken) {
        struct piece *last = pieces->len > first ? piece_at(pieces, pieces->len - 1) : NULL;
        if (last && last->holding == piece->holding) {
            last->until_ns = piece->until_ns;
            continue;
        }
        if (last)
            last->cut_short =
                last->until_ns == piece->since_ns && last->until_ns > piece->holding->start_ns;
        g_array_append_vals(pieces, piece, 1);
    }
}

/* Of holdings that are linked by overlaps. */
static void plan_cluster(struct planner *planner, const struct holding **cluster, unsigned count)
{
    if (count == 1) {
        g_array_append_vals(planner->pieces, &(struct piece){cluster[0], .until_ns = UINT64_MAX},
                            1);
        return;
    }
    qsort((void *)cluster, count, sizeof(void *), by_merit);
    g_autoptr(GArray) taken = array_of(struct piece);
    for (int partial = 0; partial < 2; partial++)
        for (int traced = planner->rules->wants_events; traced >= 0; traced--)
            for (unsigned i = 0; i < count; i++)
                if (cluster[i]->partial == partial)
                    take_all(planner, taken, cluster[i], traced);
    join_pieces(planner->pieces, taken);
}

/* By the wall clock, but a boot's pieces keep their order when that is set back. */
static void sort_pieces(GArray *pieces)
{
    const struct piece *last = NULL;
    array_each (struct piece, piece, pieces) {
        const struct holding *holding = piece->holding;
        piece->order_ns = holding->span.since_ns +
                          (int64_t)(MAX(piece->since_ns, holding->start_ns) - holding->start_ns);
        if (last && compare_origins(last->holding, holding) == 0)
            piece->order_ns = MAX(piece->order_ns, last->order_ns);
        last = piece;
    }
    g_array_sort(pieces, by_order); /* it is stable */
}

static GPtrArray *sort_within(const GArray *holdings, struct range range)
{
    GPtrArray *sorted = g_ptr_array_new();
    array_each (struct holding, holding, holdings)
        if (holding_overlaps(holding, range))
            g_ptr_array_add(sorted, holding);
    g_ptr_array_sort(sorted, by_origin_and_start);
    return sorted;
}

GArray *pieces_whole(const GArray *holdings, struct range range)
{
    g_autoptr(GPtrArray) sorted = sort_within(holdings, range);
    GArray *pieces = array_of(struct piece);
    for (unsigned i = 0; i < sorted->len; i++)
        g_array_append_vals(pieces, &(struct piece){sorted->pdata[i], .until_ns = UINT64_MAX}, 1);
    sort_pieces(pieces);
    return pieces;
}

GArray *pieces_plan(const GArray *holdings, struct range range, const struct piece_rules *rules,
                    const struct holding **hidden)
{
    g_autoptr(GPtrArray) sorted = sort_within(holdings, range);
    struct planner planner = {rules, array_of(struct piece), hidden};
    const struct holding **all = (const struct holding **)sorted->pdata;
    for (unsigned first = 0, next; first < sorted->len; first = next) {
        uint64_t end_ns = all[first]->end_ns;
        for (next = first + 1; next < sorted->len && compare_origins(all[first], all[next]) == 0 &&
                               all[next]->start_ns < end_ns;
             next++)
            end_ns = MAX(end_ns, all[next]->end_ns);
        plan_cluster(&planner, all + first, next - first);
    }
    sort_pieces(planner.pieces);
    return planner.pieces;
}
