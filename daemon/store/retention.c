#include "store/retention.h"

#include "base/clock.h"

/* Text files stay this long for monitoring to collect, within a share of the size limit. */
#define FRESH_NS ((__int128)3600 * NS_PER_S)

enum {
    FRESH_SHARE = 2,
    /* Removing a fiftieth more than needed lets one listing of the directory serve many windows. */
    SLACK_SHARE = 50,
    /* Of the room above the reserve, for the files that are still to come. */
    HEADROOM_SHARE = 8,
};

struct plan {
    const GArray *windows;
    const struct retention_limits *limits;
    GArray *removals;
    uint64_t bytes; /* what the removals so far leave */
};

static const struct window *window_at(const GArray *windows, unsigned place)
{
    return &g_array_index(windows, struct window, place);
}

uint64_t retention_total_bytes(const GArray *windows)
{
    uint64_t bytes = 0;
    for (unsigned i = 0; i < windows->len; i++)
        bytes += window_at(windows, i)->recording_bytes + window_at(windows, i)->text_bytes;
    return bytes;
}

uint64_t retention_size_limit(uint64_t retain_bytes, uint64_t own_bytes, struct disk_space space)
{
    if (own_bytes + space.free <= space.reserve)
        return retain_bytes;
    uint64_t room = own_bytes + space.free - space.reserve;
    return MIN(retain_bytes, room - room / HEADROOM_SHARE);
}

/* Negative after the clock was set back. */
static __int128 age_ns(const struct plan *plan, const struct window *window)
{
    return (__int128)plan->limits->now_ns - window->end_ns;
}

static bool has_expired(const struct plan *plan, const struct window *window)
{
    return !window_is_being_saved(window) && age_ns(plan, window) > plan->limits->age_ns;
}

static bool yields_to_size(const struct plan *plan, const struct window *window)
{
    return !window_is_being_saved(window) && window->number != plan->limits->latest &&
           !has_expired(plan, window);
}

/* The first of the newest windows whose text files fit in that share. */
static unsigned first_fresh(const struct plan *plan)
{
    uint64_t bytes = 0;
    unsigned place = plan->windows->len;
    for (; place > 0; place--) {
        const struct window *window = window_at(plan->windows, place - 1);
        bytes += window->text_bytes;
        if (bytes > plan->limits->bytes / FRESH_SHARE)
            break;
    }
    return place;
}

static bool has_stale_text(const struct plan *plan, unsigned place, unsigned fresh)
{
    const struct window *window = window_at(plan->windows, place);
    return window->state == WINDOW_PUBLISHED && window->text_bytes &&
           (place < fresh || ABS(age_ns(plan, window)) > FRESH_NS);
}

static void plan_removal(struct plan *plan, const struct window *window, enum window_part part,
                         uint64_t bytes)
{
    struct removal removal = {window->number, window->name, part};
    g_array_append_val(plan->removals, removal);
    plan->bytes -= bytes;
}

static void plan_for_size(struct plan *plan)
{
    uint64_t goal = plan->limits->bytes - plan->limits->bytes / SLACK_SHARE;
    unsigned fresh = first_fresh(plan);
    for (unsigned i = 0; i < plan->windows->len && plan->bytes > goal; i++) {
        const struct window *window = window_at(plan->windows, i);
        if (yields_to_size(plan, window) && has_stale_text(plan, i, fresh))
            plan_removal(plan, window, PART_TEXT, window->text_bytes);
    }
    for (unsigned i = 0; i < plan->windows->len && plan->bytes > goal; i++) {
        const struct window *window = window_at(plan->windows, i);
        uint64_t text_bytes = has_stale_text(plan, i, fresh) ? 0 : window->text_bytes;
        if (yields_to_size(plan, window))
            plan_removal(plan, window, PART_ALL, window->recording_bytes + text_bytes);
    }
}

GArray *retention_plan(const GArray *windows, const struct retention_limits *limits)
{
    struct plan plan = {.windows = windows,
                        .limits = limits,
                        .removals = g_array_new(false, false, sizeof(struct removal)),
                        .bytes = retention_total_bytes(windows)};
    for (unsigned i = 0; i < windows->len; i++) {
        const struct window *window = window_at(windows, i);
        if (has_expired(&plan, window))
            plan_removal(&plan, window, PART_ALL, window->recording_bytes + window->text_bytes);
    }
    if (plan.bytes > limits->bytes)
        plan_for_size(&plan);
    return plan.removals;
}
