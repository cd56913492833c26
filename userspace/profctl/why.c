#include <errno.h>
#include <inttypes.h>

#include "base/amounts.h"
#include "base/text.h"
#include "base/units.h"
#include "export/why_json.h"
#include "export/why_words.h"
#include "profctl/query.h"
#include "profctl/table.h"

enum {
    WIDTH = 100,
    DEFAULT_ROWS = 3,
    SMALL_PART = 100, /* a row with less than this part of the first is left out */
};

/* Wraps between words. Further lines are indented as far as the text of the first. */
static void G_GNUC_PRINTF(2, 3) print_line(const char *margin, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *bytes = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *text = text_printable(bytes);
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    int indent = printf("%s", margin);
    long column = indent;
    for (char **word = words; *word; word++) {
        long length = g_utf8_strlen(*word, -1);
        if (word > words && column + 1 + length > WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        else if (word > words)
            column += printf(" ");
        fputs(*word, stdout);
        column += length;
    }
    putchar('\n');
}

#define UNDER_ROW "             "

static void print_row(uint64_t ns, const char *text)
{
    g_autofree char *length = format_duration(ns);
    g_autofree char *margin = g_strdup_printf("%9s  ", length);
    print_line(margin, "%s", text);
}

static void print_breakdown(const struct why *why)
{
    static const char *const names[] = {
        "running", "waiting for a CPU", "throttled", "blocked", "idle", "unknown"};
    uint64_t parts[2][G_N_ELEMENTS(names)] = {0};
    for (int i = 0; i < 1 + !!why->before; i++) {
        const struct why *of = i ? why->before : why;
        const struct why_times *times = &of->times;
        uint64_t idle_ns = MIN(of->idle_ns, times->blocked_ns);
        memcpy(parts[i],
               (uint64_t[]){times->running_ns, times->waiting_ns, times->throttled_ns,
                            times->blocked_ns - idle_ns, idle_ns, times->unknown_ns},
               sizeof(parts[i]));
    }
    g_autofree char *headings =
        g_strdup_printf("<Time of %" PRIu64 " thread%s|TOTAL|SHARE%s", why->threads,
                        why->threads == 1 ? "" : "s", why->before ? "|BEFORE" : "");
    g_autoptr(table_t) table = table_new(headings);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (i > 1 && !parts[0][i] && !parts[1][i])
            continue;
        table_cell(table, "  %s", names[i]);
        table_duration(table, parts[0][i]);
        table_share(table, parts[0][i], why_total_ns(&why->times));
        if (why->before)
            table_share(table, parts[1][i], why_total_ns(&why->before->times));
    }
    putchar('\n');
    table_print(table);
}

/* Such rows are shown only with --limit. */
static bool is_slight(const struct why *why, uint64_t ns, unsigned rows)
{
    uint64_t span_ns = MIN(why->covered_ns, why_total_ns(&why->times));
    return rows == DEFAULT_ROWS && ns < MIN(span_ns / SMALL_PART, 10 * NS_PER_MS);
}

static void print_culprits(const struct why *why, unsigned rows)
{
    uint64_t queued_ns = why->times.waiting_ns + why->times.throttled_ns;
    if (!why->culprits->len || is_slight(why, queued_ns, rows))
        return;
    puts("\nWaited for a CPU behind");
    for (unsigned i = 0; i < MIN(why->culprits->len, rows); i++) {
        const struct why_culprit *culprit = why->culprits->pdata[i];
        if (i && rows == DEFAULT_ROWS && culprit->ns < queued_ns / SMALL_PART)
            break;
        const struct stack_note *hottest = culprit->hot.functions[0].note;
        g_autofree char *who = why_culprit_words(why, culprit);
        g_autofree char *text = g_strconcat(
            who,
            culprit->relation == WHY_NEIGHBOUR && culprit->processes == 1 ? ", a neighbour" : "",
            hottest ? ", in " : NULL, hottest ? hottest->brief : NULL, NULL);
        print_row(culprit->ns, text);
    }
}

static void print_wakers(const struct why_place *place)
{
    const struct why_waker *waker = &place->wakers[0];
    if (place->blocker == BLOCKER_SLEEP)
        return;
    uint32_t pid = place->longest.who.pid;
    for (const struct why_hop *hop = waker->hops; hop < waker->hops + waker->hop_count; hop++) {
        if (hop > waker->hops && hop[-1].blocker == BLOCKER_SLEEP)
            break;
        g_autofree char *who = why_who_words(&hop->who, pid);
        g_autoptr(GString) text = g_string_new(who);
        if (hop->stack && hop->kind == REC_WAKER_THREAD)
            g_string_append_printf(text, " in %s", hop->stack->function);
        g_autofree char *doing = why_hop_words(hop);
        uint64_t ns = hop->blocked_ns ?: hop->queued_ns;
        g_autofree char *length = format_duration(ns);
        if (doing)
            g_string_append_printf(text, ", after %s%s%s", ns ? length : "", ns ? " " : "", doing);
        const char *first = waker->passed_on ? "queued behind" : "woken by";
        print_line(UNDER_ROW, "%s %s", hop == waker->hops ? first : "that by", text->str);
    }
}

static void print_place(const struct why *why, const struct why_place *place)
{
    const struct why_stall *longest = &place->longest;
    uint32_t threads = place->verdict == WHY_STUCK ? place->stuck_threads : place->threads;
    g_autofree char *wait = why_wait_words(place->blocker, longest->stack->brief);
    g_autoptr(GString) text = g_string_new(NULL);
    if (why->many_names)
        g_string_append_printf(text, "%s: ", longest->who.process);
    if (threads > 1)
        g_string_append_printf(text, "%u threads ", threads);
    else if (why->threads > 1)
        g_string_append_printf(text, "%s (tid %u) ", longest->who.thread, longest->who.tid);
    g_string_append(text, wait);
    if (place->uninterruptible)
        g_string_append(text, " (uninterruptible)");
    if (why_is_stuck_now(place) || (longest->ongoing && place->hung_threads && threads == 1)) {
        g_autofree char *since = why_since_words(why, longest);
        g_string_append_printf(text, ", %s", since);
    }
    print_row(why_place_ns(place), text->str);
    if (place->verdict != WHY_IDLE)
        print_wakers(place);
}

static void print_places(const struct why *why, bool idle, unsigned rows)
{
    unsigned shown = 0, more = 0;
    for (unsigned i = 0; i < why->places->len; i++) {
        const struct why_place *place = why->places->pdata[i];
        bool is_cause = i == 0 && why->cause == WHY_CAUSE_BLOCKED;
        if ((place->verdict == WHY_IDLE) != idle || (!is_cause && is_slight(why, place->ns, rows)))
            continue;
        if (!shown)
            puts(idle ? "\nIdle" : "\nBlocked");
        if (shown == rows) {
            more++;
            continue;
        }
        print_place(why, place);
        shown++;
    }
    if (more)
        printf("%11sand %u more; --limit 0 shows all\n", "", more);
}

static void print_stalls(const struct why *why, unsigned rows)
{
    for (unsigned i = 0; i < MIN(why->stalls->len, rows); i++) {
        const struct why_stall *stall = &g_array_index(why->stalls, struct why_stall, i);
        if (is_slight(why, stall->ns, rows) && (i || !why->short_of_cpu))
            break;
        if (i == 0)
            puts("\nLongest stalls");
        g_autofree char *start = stall->ongoing || stall->older
                                     ? why_since_words(why, stall)
                                     : why_time_words(why, stall->start_ns);
        g_autofree char *words = why_stall_words(stall);
        g_autofree char *text = why->threads > 1
                                    ? g_strdup_printf("%s: %s (tid %u) %s", start,
                                                      stall->who.thread, stall->who.tid, words)
                                    : g_strdup_printf("%s: %s", start, words);
        print_row(stall->ns, text);
    }
}

static void print_notes(const struct why *why)
{
    g_autoptr(GString) text = g_string_new(NULL);
    if (why->steal_ns > why->cpu_ns / SMALL_PART) {
        g_autofree char *length = format_duration(why->steal_ns);
        g_string_append_printf(text,
                               "The hypervisor stole %s, %" PRIu64
                               "%% of all CPUs' time; it is part of the times above. ",
                               length, share_of(100, why->steal_ns, why->cpu_ns));
    }
    if (why->gap_count) {
        g_autofree char *length = format_duration(why->gap_ns);
        g_string_append_printf(
            text, "Scheduler events were lost for %s; 'profctl sched' lists the gaps. ", length);
    }
    if (why->lacks_stacks)
        g_string_append(text, "Blocked stacks were not taken; see the key 'offcpu' in profd(8).");
    if (text->len) {
        putchar('\n');
        print_line("", "%s", g_strchomp(text->str));
    }
}

static void print_report(const struct why *why, unsigned rows)
{
    g_autofree char *summary = why_summary(why);
    print_line("", "%s", summary);
    if (why->cause == WHY_NO_DATA)
        return;
    if (why->before) {
        g_autofree char *length = format_duration(why->before->covered_ns);
        g_autofree char *earlier = why_summary(why->before);
        putchar('\n');
        print_line("", "In the %s before: %s", length, earlier);
    }
    print_breakdown(why);
    if (why->cause == WHY_CAUSE_BLOCKED)
        print_places(why, false, rows);
    print_culprits(why, rows);
    if (why->cause != WHY_CAUSE_BLOCKED)
        print_places(why, false, rows);
    print_stalls(why, rows);
    print_places(why, true, rows);
    print_notes(why);
}

static void add_view(void *why, const struct view *view)
{
    why_add(why, view);
}

static bool is_empty(const void *why)
{
    return !why_total_ns(&((const struct why *)why)->times);
}

static bool analyse(struct query *query, struct why *why, GError **error)
{
    return query_views(
        query, &(struct query_consumer){add_view, is_empty, .context = why, .scheduling = true},
        error);
}

static bool analyse_history(struct query *query, int64_t until_ns, struct why *history,
                            GError **error)
{
    query->range = (struct range){until_ns - WHY_HISTORY_NS, until_ns};
    query->duration_ns = 0;
    query->quiet = true;
    g_autoptr(GError) problem = NULL;
    /* The process need not have existed then. */
    if (!analyse(query, history, &problem) && problem->code != ESRCH) {
        g_propagate_error(error, g_steal_pointer(&problem));
        return false;
    }
    why_finish(history, NULL, false);
    return true;
}

enum exit_code command_why(char **argv, GError **error)
{
    g_autofree char *limit = NULL;
    const GOptionEntry entries[] = {
        OPTION_TEXT("limit", 'n', &limit, "Show this many rows in each list (3); 0 is all", "ROWS"),
        {0},
    };
    g_autoptr(GOptionContext) context = options_new(
        "Explains the time that a process did not run, and whose fault each wait was, in the last\n"
        "minute unless told otherwise. With --at, it compares with the five minutes before.",
        entries,
        "  profctl why --pid 1234\n"
        "  profctl why --unit postgresql --at 03:12\n"
        "  profctl why --comm api --from copied-files/ --json | jq '.culprits[0]'\n");
    g_auto(query_t) query = {0};
    unsigned rows = DEFAULT_ROWS;
    if (!query_parse(&query, context, argv, error) || !parse_limit(limit, &rows, error))
        return EXIT_USAGE;

    g_autoptr(why_t) history = why_new(), why = why_new();
    if (!analyse(&query, why, error))
        return EXIT_FAILED;
    if (!is_empty(why) && (query.around || why_wants_history(why)) &&
        !analyse_history(&query, why->covered.since_ns, history, error))
        return EXIT_FAILED;
    why_finish(why, history, query.around);
    if (query.options.json)
        export_why_json(why, stdout);
    else
        print_report(why, rows);
    return EXIT_DONE;
}
