#include <inttypes.h>

#include "base/units.h"
#include "base/wall_time.h"
#include "export/sched_json.h"
#include "profctl/query.h"
#include "profctl/table.h"
#include "recording/wait_histogram.h"

enum {
    DEFAULT_ROWS = 20,
    WAITS_SHOWN = 10,
    HOLDERS_SHOWN = 3,
    GAPS_SHOWN = 10,
    DOUBLINGS = WAIT_BUCKETS >> WAIT_STEP_BITS,
};

static void add_time(struct table *table, int64_t ns)
{
    g_autofree char *time = format_time_local(ns);
    table_cell(table, "%s", time);
}

static void add_percentiles(struct table *table, const struct histogram *waits)
{
    static const unsigned percents[] = {50, 90, 99, 100};
    for (size_t i = 0; i < G_N_ELEMENTS(percents); i++)
        table_duration(table, histogram_percentile_ns(waits, percents[i]));
}

static void print_threads(const GPtrArray *threads, unsigned limit)
{
    g_autoptr(table_t) table =
        table_new("PID|TID|<THREAD|RUN|WAIT|(QUOTA)|BLOCKED|(UNINT)|UNKNOWN|SWITCHES|"
                  "PREEMPTED|MIGRATED|P50|P90|P99|MAX");
    for (unsigned i = 0; i < MIN(threads->len, limit); i++) {
        const struct sched_thread *thread = threads->pdata[i];
        table_count(table, thread->task->pid);
        table_count(table, thread->task->tid);
        table_cell(table, "%s", thread->task->name);
        table_duration(table, thread->run_ns);
        table_duration(table, thread->wait_ns);
        table_duration(table, thread->throttled_ns);
        table_duration(table, thread->blocked_ns);
        table_duration(table, thread->uninterruptible_ns);
        table_duration(table, thread->unknown_ns);
        table_count(table, thread->switches);
        table_count(table, thread->preemptions);
        table_count(table, thread->migrations);
        add_percentiles(table, &thread->waits);
    }
    puts("Threads, by time spent waiting for a CPU");
    table_print(table);
    if (threads->len > limit)
        printf("and %u more; --limit 0 shows all\n", threads->len - limit);
}

static void print_histogram(const struct histogram *waits)
{
    static const char bar[] = "########################################";
    uint64_t counts[DOUBLINGS] = {0}, highest = 1;
    for (uint32_t i = 0; i < waits->bucket_count; i++) {
        uint64_t *count = &counts[waits->buckets[i].bucket >> WAIT_STEP_BITS];
        *count += waits->buckets[i].count;
        highest = MAX(highest, *count);
    }
    g_autoptr(table_t) table = table_new("FROM|TO|WAITS|<");
    unsigned last = waits->buckets[waits->bucket_count - 1].bucket >> WAIT_STEP_BITS;
    for (unsigned row = waits->buckets[0].bucket >> WAIT_STEP_BITS; row <= last; row++) {
        table_duration(table, wait_bucket_floor(row << WAIT_STEP_BITS));
        table_duration(table, wait_bucket_floor((row + 1) << WAIT_STEP_BITS));
        table_count(table, counts[row]);
        table_cell(table, "%.*s", (int)((counts[row] * (sizeof(bar) - 1) + highest - 1) / highest),
                   bar);
    }
    puts("\nWaits for a CPU, by length");
    table_print(table);
}

static void print_cpus(const GPtrArray *cpus)
{
    g_autoptr(table_t) table = table_new("CPU|BUSY|OUTSIDE|IDLE|UNKNOWN|SWITCHES");
    for (unsigned i = 0; i < cpus->len; i++) {
        const struct sched_cpu *cpu = cpus->pdata[i];
        uint64_t whole = cpu->busy_ns + cpu->outside_ns + cpu->idle_ns + cpu->unknown_ns;
        table_count(table, cpu->cpu);
        table_share(table, cpu->busy_ns, whole);
        table_share(table, cpu->outside_ns, whole);
        table_share(table, cpu->idle_ns, whole);
        table_share(table, cpu->unknown_ns, whole);
        table_count(table, cpu->switches);
    }
    puts("\nCPUs, with all their threads");
    table_print(table);
}

static void add_holders(struct table *table, const struct sched_wait *wait)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (uint32_t i = 0; i < MIN(wait->holder_count, HOLDERS_SHOWN); i++) {
        const struct sched_holder *holder = &wait->holders[i];
        g_autofree char *length = format_duration(holder->ns);
        g_string_append_printf(text, "%s%s", i ? ", " : "", sched_holder_name(holder));
        if (holder->kind == REC_HOLDER_THREAD)
            g_string_append_printf(text, " (tid %u)", holder->task->tid);
        else if (holder->task)
            g_string_append_printf(text, " (pid %u)", holder->task->pid);
        g_string_append_printf(text, " %s", length);
    }
    if (wait->holder_count > HOLDERS_SHOWN)
        g_string_append_printf(text, " and %u more", wait->holder_count - HOLDERS_SHOWN);
    table_cell(table, "%s", text->str);
}

static void print_worst_waits(const GPtrArray *waits)
{
    g_autoptr(table_t) table = table_new("<START|WAIT|PID|TID|<THREAD|CPU|<HELD BY");
    for (unsigned i = 0; i < MIN(waits->len, WAITS_SHOWN); i++) {
        const struct sched_wait *wait = waits->pdata[i];
        add_time(table, wait->start_ns);
        table_duration(table, wait->ns);
        table_count(table, wait->task->pid);
        table_count(table, wait->task->tid);
        table_cell(table, "%s", wait->task->name);
        table_count(table, wait->cpu);
        add_holders(table, wait);
    }
    puts("\nWorst waits");
    table_print(table);
}

static void print_gaps(const struct sched_report *report)
{
    g_autoptr(table_t) table = table_new("<START|LENGTH|CPU");
    for (unsigned i = 0; i < MIN(report->gaps->len, GAPS_SHOWN); i++) {
        const struct sched_gap *gap = &g_array_index(report->gaps, struct sched_gap, i);
        add_time(table, gap->start_ns);
        table_duration(table, gap->ns);
        table_count(table, gap->cpu);
    }
    puts("\nGaps, in which events were lost");
    table_print(table);
    if (report->gap_count > GAPS_SHOWN)
        printf("and %" PRIu64 " more\n", report->gap_count - GAPS_SHOWN);
}

static void print_report(const struct sched_report *report, unsigned limit)
{
    print_threads(report->threads, limit);
    if (report->waits.bucket_count)
        print_histogram(&report->waits);
    if (report->cpus->len)
        print_cpus(report->cpus);
    if (report->worst_waits->len)
        print_worst_waits(report->worst_waits);
    if (report->gap_count)
        print_gaps(report);
}

enum exit_code command_sched(char **argv, GError **error)
{
    g_autofree char *rows = NULL;
    const GOptionEntry entries[] = {
        OPTION_TEXT("limit", 'n', &rows, "Show this many threads (20; all in JSON); 0 is all",
                    "ROWS"),
        {0},
    };
    g_autoptr(GOptionContext) context = options_new(
        "Shows how long threads ran, waited for a CPU and were blocked, and who made them wait,\n"
        "in the last minute unless told otherwise.",
        entries,
        "  profctl sched --pid 1234\n"
        "  profctl sched --unit postgresql --at 03:12\n"
        "  profctl sched --since 1h --json | jq '.worst_waits[0]'\n");
    g_auto(query_t) query = {0};
    if (!query_parse(&query, context, argv, error))
        return EXIT_USAGE;
    unsigned limit = query.options.json ? 0 : DEFAULT_ROWS;
    if (!parse_limit(rows, &limit, error))
        return EXIT_USAGE;

    g_autoptr(sched_report_t) report = sched_report_new();
    if (!query_sched(&query, report, error))
        return EXIT_FAILED;
    if (query.options.json)
        export_sched_json(report, limit, stdout);
    else if (report->threads->len)
        print_report(report, limit);
    return EXIT_DONE;
}
