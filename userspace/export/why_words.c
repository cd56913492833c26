#include "export/why_words.h"

#include <inttypes.h>
#include <string.h>

#include "base/amounts.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"
#include "base/wall_time.h"

#define NOTABLE_STALL_NS (20 * NS_PER_MS)

enum {
    NOTABLE_PERCENT = 5,
    BUSY_PART = 10, /* threads that want a CPU for less of their lives are mostly idle */
};

static void add_taken(GString *text, const char *before, char *words)
{
    g_string_append(g_string_append(text, before), words);
    g_free(words);
}

char *why_who_words(const struct why_who *who, uint32_t own_pid)
{
    static const char *const labels[][2] = {
        {"[timer]", "a timer"},
        {"[interrupt]", "an interrupt"},
        {"[outside]", "tasks outside profd's view"},
        {"[idle]", "an idle CPU waking up"},
        {"[others]", "other tasks"},
        {"[quota]", "its CPU quota"},
    };
    for (size_t i = 0; !who->pid && i < G_N_ELEMENTS(labels); i++)
        if (strcmp(who->process, labels[i][0]) == 0)
            return g_strdup(labels[i][1]);
    if (who->pid == own_pid)
        return g_strdup_printf("thread %s (tid %u)", who->thread, who->tid);
    return g_strdup_printf("%s (pid %u)", who->process, who->pid);
}

static char *quota_words(const struct why *why)
{
    GString *text = g_string_new("its CPU quota");
    if (why->quota_us) {
        add_taken(text, " of ", format_duration(why->quota_us * NS_PER_US));
        add_taken(text, " every ", format_duration(why->quota_period_us * NS_PER_US));
    }
    return g_string_free(text, false);
}

static const char *own_service_words(const struct why *why)
{
    return why->many_names && !why->service ? " of the same service" : " of its own service";
}

char *why_culprit_words(const struct why *why, const struct why_culprit *culprit)
{
    if (culprit->relation == WHY_QUOTA)
        return quota_words(why);
    if (culprit->relation == WHY_OWN_THREADS && !why->many_processes)
        return g_strdup("its own threads");
    const char *service = culprit->relation == WHY_NEIGHBOUR ? culprit->service : NULL;
    if (culprit->is_mixed && !service)
        return g_strdup_printf("further processes%s, such as %s",
                               culprit->relation == WHY_OWN_SERVICE ? own_service_words(why) : "",
                               culprit->who.process);
    GString *text = g_string_new(NULL);
    if (culprit->relation == WHY_OWN_THREADS)
        g_string_append(text, "other threads of ");
    if (culprit->processes > 1 || culprit->has_unlisted) {
        g_autofree char *count =
            culprit->has_unlisted ? g_strdup("many") : g_strdup_printf("%u", culprit->processes);
        if (service)
            g_string_append_printf(text, "%s processes of %s, such as %s", count, service,
                                   culprit->who.process);
        else
            g_string_append_printf(text, "%s %s processes", count, culprit->who.process);
    } else {
        add_taken(text, "", why_who_words(&culprit->who, 0));
        if (service)
            g_string_append_printf(text, " of %s", service);
    }
    if (culprit->relation == WHY_OWN_SERVICE)
        g_string_append(text, own_service_words(why));
    return g_string_free(text, false);
}

char *why_wait_words(enum blocker blocker, const char *where)
{
    static const char *const words[] = {
        [BLOCKER_LOCK] = "blocked on a lock",
        [BLOCKER_DISK] = "blocked on disk I/O",
        [BLOCKER_KERNEL] = "held by the kernel",
        [BLOCKER_OUTPUT] = "blocked on output",
        [BLOCKER_INPUT] = "waiting for input",
        [BLOCKER_THREAD] = "waiting for another thread",
        [BLOCKER_UNKNOWN] = "blocked",
        [BLOCKER_SLEEP] = "asleep",
        [BLOCKER_CHILD] = "waiting for a child to end",
        [BLOCKER_EVENTS] = "waiting for events",
    };
    if (strcmp(where, NO_STACK) == 0)
        return g_strconcat(words[blocker], ", with no stack taken", NULL);
    return g_strconcat(words[blocker], " in ", where, NULL);
}

char *why_time_words(const struct why *why, int64_t ns)
{
    g_autofree char *time = format_time_local(ns), *last = format_time_local(why->covered.until_ns);
    size_t date_length = strcspn(time, " ") + 1;
    return g_strdup(strncmp(time, last, date_length) == 0 ? time + date_length : time);
}

char *why_since_words(const struct why *why, const struct why_stall *stall)
{
    g_autofree char *time = why_time_words(why, stall->start_ns);
    return g_strconcat(stall->older ? "since before " : "since ", time, NULL);
}

char *why_stall_words(const struct why_stall *stall)
{
    GString *text = g_string_new(stall->stack ? "" : "waiting for a CPU");
    if (stall->stack)
        add_taken(text, "", why_wait_words(stall->blocker, stall->stack->named));
    if (*stall->other.process)
        add_taken(text, stall->stack ? ", woken by " : " behind ",
                  why_who_words(&stall->other, stall->who.pid));
    if (stall->crowded)
        g_string_append(text, " and others");
    return g_string_free(text, false);
}

char *why_hop_words(const struct why_hop *hop)
{
    if (hop->queued_ns)
        return why_stall_words(&(struct why_stall){.who = hop->who, .other = hop->holder});
    if (hop->blocked_ns)
        return why_wait_words(hop->blocker, hop->before->named);
    return hop->before ? g_strconcat("running in ", hop->before->named, NULL) : NULL;
}

static const char *subject_name(const struct why *why)
{
    return why->many_names ? why->service ?: "the selection" : why->subject.process;
}

/* Durations are sums over threads, so more than one must be owned up to. */
static void add_subject(GString *text, const char *name, uint64_t threads)
{
    if (threads > 1)
        g_string_append_printf(text, "%" PRIu64 " threads of ", threads);
    g_string_append(text, name);
}

static void add_part(GString *text, const char *verb, uint64_t ns, uint64_t whole_ns)
{
    add_taken(text, verb, format_duration(ns));
    add_taken(text, " of ", format_duration(MAX(ns, whole_ns)));
}

/* Beside the lifetimes of a mostly idle pool any wait looks small, so there its work is shown. */
static void add_active_part(GString *text, const struct why *why, const char *verb, uint64_t ns)
{
    uint64_t lifetime_ns = why->active_lifetime_ns ?: why_total_ns(&why->times);
    add_subject(text, subject_name(why), why->active_threads ?: why->threads);
    if (why->active_threads > 1 && ns + why->times.running_ns < lifetime_ns / BUSY_PART) {
        add_taken(text, " ran for ", format_duration(why->times.running_ns));
        add_taken(g_string_append(text, " and"), verb, format_duration(ns));
    } else {
        add_part(text, verb, ns, lifetime_ns);
    }
}

static void add_hottest(GString *text, const char *before, const struct why_hot *hot)
{
    const struct stack_note *note = hot->functions[0].note;
    if (note)
        g_string_append_printf(text, "%s%s", before,
                               note->leaf[0] == '[' ? note->named : note->leaf);
}

/* The first, and the first neighbour if that is another: it is the one that can be moved. */
static void add_culprits(GString *text, const struct why *why)
{
    uint64_t ns = why->times.waiting_ns + why->times.throttled_ns;
    g_string_append(text, " for a CPU");
    for (unsigned i = 0; i < why->culprits->len; i++) {
        const struct why_culprit *culprit = why->culprits->pdata[i];
        bool neighbour =
            culprit->relation == WHY_NEIGHBOUR && (culprit->service || !culprit->is_mixed);
        uint64_t percent = share_of(100, culprit->ns, ns);
        if (i && (!neighbour || percent < NOTABLE_PERCENT))
            continue;
        g_string_append_printf(text, i ? " and %" PRIu64 "%%" : ", %" PRIu64 "%% of that", percent);
        add_taken(text, " behind ", why_culprit_words(why, culprit));
        add_hottest(text, " in ", &culprit->hot);
        if (neighbour)
            return;
    }
}

/* The first waker, and the last thread along the chain, where the time really went. */
static void add_wakers(GString *text, const struct why_place *place)
{
    const struct why_waker *waker = &place->wakers[0];
    /* In a long queue for a lock, few of the many waits are recorded with their wakers. */
    uint64_t least_ns = why_place_ns(place) / (place->blocker == BLOCKER_LOCK ? 50 : 4);
    if (waker->ns < least_ns || !waker->ns || waker->hops[0].kind != REC_WAKER_THREAD)
        return;
    const struct why_hop *last = why_last_thread(waker);
    uint32_t pid = place->longest.who.pid;
    add_taken(text, waker->passed_on ? ", in a queue behind " : ", until woken by ",
              why_who_words(&waker->hops[0].who, pid));
    for (const struct why_hop *hop = waker->hops + 1; hop <= last; hop++)
        add_taken(text, ", which waited for ", why_who_words(&hop->who, pid));
    char *doing = why_hop_words(last);
    if (doing)
        add_taken(text, ", which was ", doing);
}

static uint32_t hung_on_locks(const struct why *why, uint32_t pid)
{
    uint32_t threads = 0;
    for (unsigned i = 0; i < why->places->len; i++) {
        const struct why_place *place = why->places->pdata[i];
        if (place->blocker == BLOCKER_LOCK && place->longest.who.pid == pid)
            threads += place->hung_threads;
    }
    return threads;
}

static void add_thread(GString *text, const struct why_who *who)
{
    if (who->tid != who->pid)
        g_string_append_printf(text, "thread %s (tid %u) of ", who->thread, who->tid);
    g_string_append(text, who->process);
}

static void add_stuck(GString *text, const struct why *why, const struct why_place *place)
{
    const struct why_stall *wait = &place->longest;
    add_thread(text, &wait->who);
    add_taken(text, " has been ", why_wait_words(place->blocker, wait->stack->named));
    add_taken(text, wait->older ? " for at least " : " for ", format_duration(wait->ns));
    add_taken(text, ", ", why_since_words(why, wait));
    uint32_t hung = place->blocker == BLOCKER_LOCK ? hung_on_locks(why, wait->who.pid) : 0;
    if (hung > 1)
        g_string_append_printf(text, "; %u threads are stuck on locks, which may be a deadlock",
                               hung);
    else if (place->verdict == WHY_STUCK)
        g_string_append(text, "; it was working until then");
}

static void add_blocked_cause(GString *text, const struct why_place *place)
{
    uint32_t threads = place->verdict == WHY_STUCK ? place->stuck_threads : place->threads;
    if (threads > 1)
        add_subject(text, place->longest.who.process, threads);
    else
        add_thread(text, &place->longest.who);
    add_part(text, " spent ", why_place_ns(place), place->lifetime_ns / place->threads * threads);
    add_taken(text, " ", why_wait_words(place->blocker, place->longest.stack->named));
    add_wakers(text, place);
}

static void add_idle_cause(GString *text, const struct why *why)
{
    g_string_append(text, subject_name(why));
    if (why->times.running_ns)
        add_taken(text, " was mostly idle: it ran for ", format_duration(why->times.running_ns));
    else
        g_string_append(text, " did not run at all");
    add_taken(text, " in ", format_duration(MIN(why->covered_ns, why_total_ns(&why->times))));
    if (why->places->len) {
        const struct why_place *place = why->places->pdata[0];
        add_taken(text, ", and was ", why_wait_words(place->blocker, place->longest.stack->named));
    }
}

static const struct why_stall *longest_stall_elsewhere(const struct why *why,
                                                       const struct why_place *place)
{
    array_each (const struct why_stall, stall, why->stalls)
        if (!place || !stall->stack || stall->blocker != place->blocker)
            return stall;
    return NULL;
}

/* What the first sentence leaves out and must not be missed: a stuck thread, or else a stall. */
static void add_second_sentence(GString *text, const struct why *why)
{
    bool blocked = why->cause == WHY_CAUSE_BLOCKED;
    const struct why_place *first = blocked ? why->places->pdata[0] : NULL;
    if (first && why->short_of_cpu) {
        add_taken(text, " It also waited ",
                  format_duration(why->times.waiting_ns + why->times.throttled_ns));
        add_culprits(text, why);
        g_string_append_c(text, '.');
    }
    if (first && first->verdict != WHY_ROUTINE)
        return;
    for (unsigned i = 0; i < why->places->len; i++) {
        if (why_is_stuck_now(why->places->pdata[i])) {
            g_string_append(text, " Also, ");
            add_stuck(text, why, why->places->pdata[i]);
            g_string_append_c(text, '.');
            return;
        }
    }
    if (!first && why->held_up) {
        add_blocked_cause(g_string_append(text, " Also, "), why->places->pdata[0]);
        g_string_append_c(text, '.');
        return;
    }
    const struct why_stall *stall = longest_stall_elsewhere(why, first);
    if (!stall || stall->ns < NOTABLE_STALL_NS || why->short_of_cpu)
        return;
    add_taken(text, first ? " It also stalled for " : " Its longest stall was ",
              format_duration(stall->ns));
    add_taken(text, " at ", why_time_words(why, stall->start_ns));
    add_taken(text, ", ", why_stall_words(stall));
    g_string_append_c(text, '.');
}

char *why_summary(const struct why *why)
{
    GString *text = g_string_new(NULL);
    switch (why->cause) {
    case WHY_NO_DATA:
        g_string_append(text, "There are no scheduling records of this selection in this range");
        break;
    case WHY_CAUSE_CPU:
        add_active_part(text, why, " waited ", why->times.waiting_ns + why->times.throttled_ns);
        add_culprits(text, why);
        break;
    case WHY_CAUSE_QUOTA:
        add_active_part(text, why, " spent ", why->times.throttled_ns);
        add_taken(text, " throttled by ", quota_words(why));
        break;
    case WHY_CAUSE_BLOCKED:
        if (why_is_stuck_now(why->places->pdata[0]))
            add_stuck(text, why, why->places->pdata[0]);
        else
            add_blocked_cause(text, why->places->pdata[0]);
        break;
    case WHY_CAUSE_RUNNING:
        add_active_part(text, why, " ran for ", why->times.running_ns);
        add_hottest(text, ", most often in ", &why->hot);
        break;
    case WHY_CAUSE_IDLE:
        add_idle_cause(text, why);
        break;
    case WHY_CAUSE_UNKNOWN:
        add_subject(text, subject_name(why), why->threads);
        add_part(text, " cannot be accounted for in ", why->times.unknown_ns,
                 why_total_ns(&why->times));
        g_string_append(text, ", as scheduler events were lost");
        break;
    }
    g_string_append_c(text, '.');
    add_second_sentence(text, why);
    return g_string_free(text, false);
}
