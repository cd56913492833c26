/* What every source of unwind rules builds its answers from. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <string.h>

#include "base/order.h"
#include "unwind_rule.h"

/* The addresses from start up to, but not including, end. */
struct extent {
    uint64_t start;
    uint64_t end;
};

static inline struct extent extent_overlap(struct extent a, struct extent b)
{
    return (struct extent){MAX(a.start, b.start), MIN(a.end, b.end)};
}

static inline int compare_addresses(const void *a, const void *b)
{
    return order_of(*(const uint64_t *)a, *(const uint64_t *)b);
}

static inline struct unwind_rule rule_of_kind(enum unwind_kind kind)
{
    return (struct unwind_rule){.kind = kind};
}

static inline GArray *rule_rows_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct unwind_row));
}

/* Appends a row, unless the last one already has that rule. */
static inline void rule_rows_add(GArray *rows, uint32_t start, struct unwind_rule rule)
{
    struct unwind_row row = {start, rule};
    if (!rows->len || memcmp(&g_array_index(rows, struct unwind_row, rows->len - 1).rule, &rule,
                             sizeof(rule)) != 0)
        g_array_append_val(rows, row);
}
