#include "export/why_json.h"

#include "analysis/blocker.h"
#include "base/array.h"
#include "base/wall_time.h"
#include "export/json_stream.h"
#include "export/why_words.h"

enum {
    ROWS = 100
};

static json_object *who_json(const struct why_who *who)
{
    json_object *object = json_object_new_object();
    json_set_uint(object, "pid", who->pid);
    json_set_uint(object, "tid", who->tid);
    json_set_text(object, "comm", who->process);
    json_set_text(object, "thread", who->thread);
    return object;
}

static void set_stack(json_object *object, const char *key, const struct stack_note *note)
{
    json_set_text(object, key, note ? note->folded : NULL);
}

static void set_hottest(json_object *object, const struct why_hot *hot)
{
    const struct stack_note *note = hot->functions[0].note;
    json_set_text(object, "function", note ? note->leaf : NULL);
    set_stack(object, "stack", note);
}

static json_object *culprit_json(const struct why *why, const struct why_culprit *culprit)
{
    static const char *const kinds[] = {
        [WHY_NEIGHBOUR] = "neighbour",     [WHY_OWN_THREADS] = "own_threads",
        [WHY_OWN_SERVICE] = "own_service", [WHY_QUOTA] = "quota",
        [WHY_OUTSIDE] = "outside",         [WHY_IDLE_CPU] = "idle",
        [WHY_OTHERS] = "others",
    };
    json_object *object = json_object_new_object();
    json_set_uint(object, "pid", culprit->who.pid);
    json_set_text(object, "comm", culprit->who.process);
    json_set_uint(object, "ns", culprit->ns);
    json_set_text(object, "kind", kinds[culprit->relation]);
    json_set_text(object, "service", culprit->service);
    json_set_uint(object, "processes", culprit->processes);
    g_autofree char *words = why_culprit_words(why, culprit);
    json_set_text(object, "text", words);
    set_hottest(object, &culprit->hot);
    return object;
}

/* Each hop holds the next as its own waker. */
static json_object *waker_json(const struct why_waker *waker)
{
    json_object *next = NULL;
    for (unsigned i = waker->hop_count; i--;) {
        const struct why_hop *hop = &waker->hops[i];
        json_object *object = who_json(&hop->who);
        if (i == 0) {
            json_set_uint(object, "ns", waker->ns);
            json_set_bool(object, "passed_on", waker->passed_on);
        }
        set_stack(object, "stack", hop->stack);
        set_stack(object, "running_in", hop->blocked_ns ? NULL : hop->before);
        set_stack(object, "blocked_in", hop->blocked_ns ? hop->before : NULL);
        json_set_uint(object, "blocked_ns", hop->blocked_ns);
        json_set_uint(object, "waiting_ns", hop->queued_ns);
        json_set(object, "holder", hop->queued_ns ? who_json(&hop->holder) : NULL);
        json_set(object, "waker", next);
        next = object;
    }
    return next;
}

static json_object *stall_json(const struct why_stall *stall)
{
    json_object *object = who_json(&stall->who);
    g_autofree char *start = format_time_utc(stall->start_ns);
    g_autofree char *words = why_stall_words(stall);
    json_set_text(object, "start", start);
    json_set_int(object, "start_ns", stall->start_ns);
    json_set_uint(object, "ns", stall->ns);
    json_set_bool(object, "began_earlier", stall->older);
    json_set_bool(object, "ongoing", stall->ongoing);
    json_set_text(object, "waits_for", stall->stack ? blocker_name(stall->blocker) : "cpu");
    set_stack(object, "stack", stall->stack);
    json_set(object, stall->stack ? "waker" : "holder",
             *stall->other.process ? who_json(&stall->other) : NULL);
    json_set_text(object, "text", words);
    return object;
}

static json_object *place_json(const struct why_place *place)
{
    static const char *const verdicts[] = {[WHY_HELD_UP] = "held_up",
                                           [WHY_STUCK] = "stuck",
                                           [WHY_ROUTINE] = "routine",
                                           [WHY_IDLE] = "idle"};
    json_object *object = json_object_new_object();
    set_stack(object, "stack", place->longest.stack);
    json_set_uint(object, "ns", place->ns);
    json_set(object, "waker", waker_json(&place->wakers[0]));
    json_set_text(object, "comm", place->longest.who.process);
    json_set_uint(object, "threads", place->threads);
    json_set_text(object, "waits_for", blocker_name(place->blocker));
    json_set_text(object, "verdict", verdicts[place->verdict]);
    json_set_bool(object, "uninterruptible", place->uninterruptible);
    json_set(object, "longest", place->longest.ns ? stall_json(&place->longest) : NULL);
    return object;
}

static json_object *totals_json(const struct why *why)
{
    static const char *const causes[] = {
        [WHY_NO_DATA] = "no_data",       [WHY_CAUSE_CPU] = "cpu",
        [WHY_CAUSE_QUOTA] = "quota",     [WHY_CAUSE_BLOCKED] = "blocked",
        [WHY_CAUSE_RUNNING] = "running", [WHY_CAUSE_IDLE] = "idle",
        [WHY_CAUSE_UNKNOWN] = "unknown",
    };
    json_object *object = json_object_new_object();
    g_autofree char *summary = why_summary(why);
    json_set_text(object, "summary", summary);
    json_set_text(object, "cause", causes[why->cause]);
    json_set_uint(object, "covered_ns", why->covered_ns);
    json_set_uint(object, "threads", why->threads);
    json_set_uint(object, "running_ns", why->times.running_ns);
    json_set_uint(object, "waiting_ns", why->times.waiting_ns);
    json_set_uint(object, "throttled_ns", why->times.throttled_ns);
    json_set_uint(object, "blocked_ns", why->times.blocked_ns);
    json_set_uint(object, "unknown_ns", why->times.unknown_ns);
    json_set_uint(object, "uninterruptible_ns", why->uninterruptible_ns);
    json_set_uint(object, "idle_ns", why->idle_ns);
    json_set_uint(object, "quota_us", why->quota_us);
    json_set_uint(object, "quota_period_us", why->quota_period_us);
    json_set_uint(object, "steal_ns", why->steal_ns);
    json_set_uint(object, "gap_count", why->gap_count);
    json_set_uint(object, "gap_ns", why->gap_ns);
    set_hottest(object, &why->hot);
    return object;
}

void export_why_json(const struct why *why, FILE *out)
{
    struct json_stream stream = json_stream_begin(out, why->covered);
    g_autoptr(json_object) totals = totals_json(why);
    json_object_object_foreach(totals, key, value)
        json_stream_member(&stream, key, json_object_get(value));
    json_stream_member(&stream, "before", why->before ? totals_json(why->before) : NULL);
    json_stream_array(&stream, "culprits");
    for (unsigned i = 0; i < MIN(why->culprits->len, ROWS); i++)
        json_stream_element(&stream, culprit_json(why, why->culprits->pdata[i]));
    json_stream_array(&stream, "blocked");
    for (unsigned i = 0; i < MIN(why->places->len, ROWS); i++)
        json_stream_element(&stream, place_json(why->places->pdata[i]));
    json_stream_array(&stream, "stalls");
    array_each (const struct why_stall, stall, why->stalls)
        json_stream_element(&stream, stall_json(stall));
    json_stream_end(&stream);
}
