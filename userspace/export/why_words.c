#include "export/why_words.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/labels.h"
#include "base/amounts.h"
#include "base/clock.h"
#include "base/units.h"
#include "base/wall_time.h"

#define NOTABLE_STALL_NS (20 * NS_PER_MS)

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

char *why_culprit_words(const struct why *why, const struct why_culprit *culprit)
{
    if (culprit->relation == WHY_QUOTA)
        return quota_words(why);
    if (culprit->relation == WHY_OWN_THREADS && !why->many_processes)
        return g_strdup("its own threads");
    GString *text = g_string_new(NULL);
    if (culprit->relation == WHY_OWN_THREADS)
        g_string_append(text, "other threads of ");
    const char *service = culprit->relation == WHY_NEIGHBOUR ? culprit->service : NULL;
    if (culprit->processes > 1 || culprit->has_unlisted) {
        if (culprit->has_unlisted)
            g_string_append(text, "many");
        else
            g_string_append_printf(text, "%u", culprit->processes);
        if (service)
            g_string_append_printf(text, " processes of %s, such as %s", service,
                                   culprit->who.process);
        else
            g_string_append_printf(text, " %s processes", culprit->who.process);
    } else {
        add_taken(text, "", why_who_words(&culprit->who, 0));
        if (service)
            g_string_append_printf(text, " of %s", service);
    }
    if (culprit->relation == WHY_OWN_SERVICE)
        g_string_append(text, why->many_names && !why->service ? " of the same service"
                                                               : " of its own service");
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

char *why_since_words(const struct why_stall *stall)
{
    g_autofree char *time = format_time_local(stall->start_ns);
    return g_strconcat(stall->older ? "since before " : "since ", time, NULL);
}

char *why_stall_words(const struct why_stall *stall)
{
    GString *text = g_string_new(stall->stack ? "" : "waiting for a CPU");
    if (stall->stack)
        add_taken(text, "", why_wait_words(stall->blocker, stall->stack->function));
    if (*stall->other.process)
        add_taken(text, stall->stack ? ", woken by " : " behind ",
                  why_who_words(&stall->other, stall->who.pid));
    return g_string_free(text, false);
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

static void add_active_part(GString *text, const struct why *why, const char *verb, uint64_t ns)
{
    add_subject(text, subject_name(why), why->active_threads ?: why->threads);
    add_part(text, verb, ns, why->active_lifetime_ns ?: why_total_ns(&why->times));
}

static void add_hottest(GString *text, const char *before, const struct why_hot *hot)
{
    if (hot->functions[0].note)
        g_string_append_printf(text, "%s%s", before, hot->functions[0].note->leaf);
}

static void add_cpu_cause(GString *text, const struct why *why)
{
    uint64_t ns = why->times.waiting_ns + why->times.throttled_ns;
    add_active_part(text, why, " waited ", ns);
    g_string_append(text, " for a CPU");
    if (!why->culprits->len)
        return;
    const struct why_culprit *first = why->culprits->pdata[0];
    g_string_append_printf(text, ", %" PRIu64 "%% of that", share_of(100, first->ns, ns));
    add_taken(text, " behind ", why_culprit_words(why, first));
    add_hottest(text, " in ", &first->hot);
}

/* The first waker, and the last thread along the chain, where the time really went. */
static void add_wakers(GString *text, const struct why_place *place)
{
    const struct why_waker *waker = &place->wakers[0];
    if (waker->ns < why_place_ns(place) / 4 || !waker->ns ||
        waker->hops[0].kind != REC_WAKER_THREAD)
        return;
    const struct why_hop *last = waker->hops;
    uint32_t pid = place->longest.who.pid;
    add_taken(text, ", until woken by ", why_who_words(&last->who, pid));
    while (last + 1 < waker->hops + waker->hop_count && last[1].kind == REC_WAKER_THREAD)
        add_taken(text, ", which waited for ", why_who_words(&(++last)->who, pid));
    if (last->blocked_ns)
        add_taken(text, ", which was ", why_wait_words(last->blocker, last->before->function));
    else if (last->before)
        g_string_append_printf(text, ", which was running in %s", last->before->function);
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

static void add_stuck(GString *text, const struct why *why, const struct why_place *place)
{
    const struct why_stall *wait = &place->longest;
    if (wait->who.tid != wait->who.pid) {
        add_taken(text, "", why_who_words(&wait->who, wait->who.pid));
        g_string_append(text, " of ");
    }
    g_string_append(text, wait->who.process);
    add_taken(text, " has been ", why_wait_words(place->blocker, wait->stack->function));
    add_taken(text, wait->older ? " for at least " : " for ", format_duration(wait->ns));
    add_taken(text, ", ", why_since_words(wait));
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
    add_subject(text, place->longest.who.process, threads);
    add_part(text, " spent ", why_place_ns(place), place->lifetime_ns / place->threads * threads);
    add_taken(text, " ", why_wait_words(place->blocker, place->longest.stack->function));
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
        for (unsigned i = 1; i < why->places->len; i++)
            if (((struct why_place *)why->places->pdata[i])->ns > place->ns)
                place = why->places->pdata[i];
        add_taken(text, ", and was ",
                  why_wait_words(place->blocker, place->longest.stack->function));
    }
}

/* What the first sentence leaves out and must not be missed: a stuck thread, or else a stall. */
static void add_second_sentence(GString *text, const struct why *why)
{
    bool blocked = why->cause == WHY_CAUSE_BLOCKED;
    const struct why_place *first = blocked ? why->places->pdata[0] : NULL;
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
    const struct why_stall *stall = (const struct why_stall *)(void *)why->stalls->data;
    if (why->cause == WHY_CAUSE_CPU || why->cause == WHY_CAUSE_QUOTA || !why->stalls->len ||
        stall->ns < NOTABLE_STALL_NS || (first && stall->stack == first->longest.stack))
        return;
    add_taken(text, " Its longest stall was ", format_duration(stall->ns));
    add_taken(text, " at ", format_time_local(stall->start_ns));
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
        add_cpu_cause(text, why);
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
