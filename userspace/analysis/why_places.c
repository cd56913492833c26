/* Sums blocked time by place, and by thread within each. */
#include "analysis/why_parts.h"

#include "analysis/blocker.h"
#include "analysis/labels.h"
#include "base/amounts.h"
#include "base/order.h"

enum {
    PLACES_KEPT = 1024
};

struct blocked_pass {
    struct why_pass *pass;
    struct intern *keys; /* of thread, stack and state */
    GPtrArray *stays;    /* in their order */
};

void why_place_free(void *data)
{
    struct why_place *place = data;
    stack_note_unref(place->longest.stack);
    why_wakers_clear(place->wakers);
    g_free(place->key);
    g_free(place);
}

void why_stay_free(void *data)
{
    struct why_stay *stay = data;
    stay->place->visitors--;
    stack_note_unref(stay->longest.stack);
    g_free(stay);
}

/* One call can wait at several points in the kernel, as fsync does, and is one place all the same.
 */
static struct why_place *place_of(struct why_pass *pass, const struct stack_time *time)
{
    struct stack_note *note = stack_notes_get(pass->notes, time->stack);
    struct why_who who = why_who_of(pass->view, time->thread);
    bool uninterruptible = time->state == REC_UNINTERRUPTIBLE;
    enum blocker blocker = note->blockers[uninterruptible];
    g_autofree char *key = g_strdup_printf("%d %d %s;%.*s", blocker, uninterruptible, who.process,
                                           (int)note->user_length, note->folded);
    struct why_place *place = g_hash_table_lookup(pass->why->places_by_key, key);
    if (!place) {
        place = g_new0(struct why_place, 1);
        place->key = g_steal_pointer(&key);
        place->blocker = blocker;
        place->uninterruptible = uninterruptible;
        place->longest = (struct why_stall){.who = who, .stack = stack_note_ref(note)};
        g_hash_table_insert(pass->why->places_by_key, place->key, place);
    }
    return place;
}

static struct why_stay *stay_of(struct blocked_pass *blocked, const struct stack_time *time)
{
    uint32_t number =
        intern_add(blocked->keys, (uint32_t[3]){time->thread, time->stack, time->state});
    if (number <= blocked->stays->len)
        return blocked->stays->pdata[number - 1];
    struct why_thread *thread = why_thread_of(blocked->pass, time->thread);
    struct why_place *place = place_of(blocked->pass, time);
    struct why_stay *stay = g_hash_table_lookup(thread->stays, place->key);
    if (!stay) {
        stay = g_new0(struct why_stay, 1);
        stay->place = place;
        place->visitors++;
        g_hash_table_insert(thread->stays, place->key, stay);
    }
    g_ptr_array_add(blocked->stays, stay);
    return stay;
}

static void add_exact(struct why_pass *pass, struct why_stay *stay, const struct stack_time *time)
{
    const struct rec_block *block = time->block;
    if (stay->latest_start_ns != block->start_ns || !stay->latest_inside_ns) {
        stay->latest_start_ns = block->start_ns;
        stay->latest_first_ns = block->start_ns ?: block->from_ns;
        stay->latest_inside_ns = 0;
    }
    stay->latest_inside_ns += time->ns;
    const struct why_stall stall = {
        .who = why_who_of(pass->view, block->thread),
        .start_ns = view_wall_clock(pass->view, stay->latest_first_ns),
        .ns = excess_of(block->end_ns, stay->latest_first_ns),
        .older = !block->start_ns,
        .ongoing = block->ongoing,
        .stack = stack_notes_get(pass->notes, block->stack),
        .blocker = stay->place->blocker,
        .other = why_waker_of(pass->view, block),
    };
    bool goes_on = stay->longest.ns && stay->longest_first_ns == stay->latest_first_ns;
    if (!goes_on)
        stay->second_longest_ns = MAX(stay->second_longest_ns, MIN(stall.ns, stay->longest.ns));
    if (stall.ns >= stay->longest.ns) {
        why_stall_copy(&stay->longest, &stall);
        stay->longest_first_ns = stay->latest_first_ns;
        stay->longest_inside_ns = stay->latest_inside_ns;
    }
    if (blocker_is_involuntary(stall.blocker))
        why_offer_stall(pass->why, &stall);
    why_credit_waker(pass, stay->place, block, stay->latest_inside_ns);
}

static void add_time(void *context, const struct stack_time *time)
{
    struct blocked_pass *blocked = context;
    struct why_stay *stay = stay_of(blocked, time);
    stay->ns += time->ns;
    stay->place->ns += time->ns;
    stay->ended_waits += time->block && !time->block->ongoing;
    if (time->block && time->exact)
        add_exact(blocked->pass, stay, time);
}

void why_add_blocked(struct why_pass *pass)
{
    g_autoptr(intern_t) keys = intern_new(sizeof(uint32_t[3]));
    g_autoptr(GPtrArray) stays = g_ptr_array_new();
    pass->moments = why_moments_new(pass);
    view_visit_stack_times(pass->view, STACKS_OFFCPU, add_time,
                           &(struct blocked_pass){pass, keys, stays});
    g_clear_pointer(&pass->moments, why_moments_free);
}

static int compare_worth(const void *left, const void *right)
{
    const struct why_place *a = left, *b = right;
    return order_of(blocker_is_involuntary(b->blocker), blocker_is_involuntary(a->blocker))
               ?: order_of(b->ns, a->ns);
}

void why_forget_small_places(struct why *why)
{
    if (g_hash_table_size(why->places_by_key) <= 2 * PLACES_KEPT)
        return;
    g_autoptr(GList) places =
        g_list_sort(g_hash_table_get_values(why->places_by_key), compare_worth);
    for (GList *link = g_list_nth(places, PLACES_KEPT); link; link = link->next) {
        struct why_place *place = link->data;
        if (!place->visitors)
            g_hash_table_remove(why->places_by_key, place->key);
    }
}
