#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/array.h"
#include "base/clock.h"
#include "recording/wait_histogram.h"
#include "simulated_host.h"

#define TEST(name) static void name(G_GNUC_UNUSED void **state)
#define US NS_PER_US
#define MS NS_PER_MS

/* What the digests said of one thread. The tests keep its index in parent_pid. */
struct account {
    uint64_t ns[REC_EXITED];
    uint64_t behind[REC_HOLDER_KINDS], behind_cgroup[4];
    uint64_t switches, migrations, waits, long_waits, until_ns;
    uint32_t quota_us;
};

struct accounts {
    GArray *threads;
    uint64_t gap_ns, logged_events;
};

static struct accounts accounts_new(void)
{
    return (struct accounts){.threads = g_array_new(false, true, sizeof(struct account))};
}

static struct account *account_at(struct accounts *accounts, uint32_t index)
{
    if (index >= accounts->threads->len)
        g_array_set_size(accounts->threads, index + 1);
    return &g_array_index(accounts->threads, struct account, index);
}

static const struct task_info *task_of(const struct sched_digest *digest, uint32_t thread)
{
    assert_in_range(thread, 1, digest->tasks->len);
    return &g_array_index(digest->tasks, struct task_info, thread - 1);
}

static void add_activity(struct account *account, const struct rec_activity *row)
{
    assert_int_equal(row->run_ns + row->wait_ns + row->blocked_ns + row->unknown_ns,
                     row->end_ns - row->start_ns);
    assert_true(!account->until_ns || row->start_ns >= account->until_ns);
    account->until_ns = row->end_ns;
    account->ns[REC_RUNNING] += row->run_ns;
    account->ns[REC_WAITING] += row->wait_ns;
    account->ns[REC_SLEEPING] += row->blocked_ns - row->uninterruptible_ns;
    account->ns[REC_UNINTERRUPTIBLE] += row->uninterruptible_ns;
    account->ns[REC_UNKNOWN] += row->unknown_ns;
    account->switches += row->switches;
    account->migrations += row->migrations;
    account->quota_us |= row->quota_us;
}

static void check_waits(struct accounts *accounts, const struct sched_digest *digest)
{
    const struct rec_holder *holder = (void *)digest->wait_holders->data;
    array_each (struct rec_wait, wait, digest->waits) {
        uint64_t ns = 0;
        for (uint32_t i = 0; i < wait->holder_count; i++)
            ns += holder++->ns;
        assert_int_equal(ns, wait->end_ns - wait->start_ns);
        account_at(accounts, task_of(digest, wait->thread)->parent_pid)->long_waits +=
            ns >= 10 * MS;
    }
}

static void collect(struct accounts *accounts, struct timeline *timeline, uint64_t now_ns,
                    bool everyone)
{
    timeline_end_span(timeline, now_ns, everyone);
    struct sched_digest *digest = timeline_take_digest(timeline, now_ns);
    const struct rec_holder *holder = (void *)digest->activity_holders->data;
    const struct rec_bucket *bucket = (void *)digest->buckets->data;
    array_each (struct rec_activity, row, digest->activities) {
        struct account *account = account_at(accounts, task_of(digest, row->thread)->parent_pid);
        add_activity(account, row);
        for (uint32_t i = 0; i < row->bucket_count; i++)
            account->waits += bucket++->count;
        for (uint32_t i = 0; i < row->holder_count; i++, holder++) {
            account->behind[holder->kind] += holder->ns;
            if (rec_holder_has_thread(holder->kind))
                account->behind_cgroup[task_of(digest, holder->thread)->cgroup_id % 4] +=
                    holder->ns;
        }
    }
    check_waits(accounts, digest);
    array_each (struct rec_gap, gap, digest->gaps)
        accounts->gap_ns += gap->end_ns - gap->start_ns;
    struct event_cursor events = event_log_read(&digest->events, digest->tasks->len);
    for (struct rec_event event; event_cursor_next(&events, &event);)
        accounts->logged_events += event.kind < REC_EVENT_CURRENT;
    assert_false(events.details.bad || events.times.bad);
    sched_digest_free(digest);
}

static uint64_t sum(const uint64_t *values, size_t count)
{
    uint64_t total = 0;
    while (count--)
        total += values[count];
    return total;
}

/* Returns the events that got through. */
static uint64_t simulate(struct simulated_host *host, struct accounts *accounts,
                         int steps_per_drain)
{
    struct sched_merge *merge =
        sched_merge_new(host->rings, host->words, host->ring_words, host->cpu_count);
    struct timeline *timeline = timeline_new(host->cpu_count, host->now_ns);
    uint64_t events = simulated_host_drain(host, merge, timeline);
    for (int drain = 0; drain < 40; drain++) {
        for (int step = g_rand_int_range(host->random, 0, steps_per_drain); step > 0; step--)
            simulated_host_step(host);
        /* Now and then longer than a delta can say. */
        host->now_ns += drain % 16 == 5 ? 5 * NS_PER_S : 0;
        events += simulated_host_drain(host, merge, timeline);
        if (drain % 3 == 0)
            collect(accounts, timeline, host->now_ns, drain % 2);
    }
    host->now_ns += MS;
    collect(accounts, timeline, host->now_ns, true);
    simulated_host_settle(host);
    timeline_free(timeline);
    sched_merge_free(merge);
    return events;
}

TEST(every_thread_is_accounted_for_to_the_nanosecond)
{
    for (uint32_t seed = 1; seed <= 24; seed++) {
        struct simulated_host *host = simulated_host_new(seed, 1 + seed % 7, seed * seed, 1 << 16);
        host->exit_one_in = 50;
        struct accounts accounts = accounts_new();
        uint64_t events = simulate(host, &accounts, 2000);
        assert_true(events > 1000);
        assert_int_equal(accounts.logged_events, events);
        for (unsigned i = 0; i < host->threads->len; i++) {
            const struct simulated_thread *truth = host->threads->pdata[i];
            const struct account *account = account_at(&accounts, i);
            assert_memory_equal(account->ns, truth->ns, sizeof(truth->ns));
            assert_int_equal(account->switches, truth->switches);
            assert_int_equal(account->migrations, truth->migrations);
            assert_int_equal(account->waits, truth->switches + (truth->state == REC_RUNNING));
            assert_int_equal(sum(account->behind, REC_HOLDER_KINDS), truth->ns[REC_WAITING]);
        }
        g_array_unref(accounts.threads);
        simulated_host_free(host);
    }
}

TEST(lost_events_invent_nothing)
{
    for (uint32_t seed = 1; seed <= 24; seed++) {
        struct simulated_host *host = simulated_host_new(seed, 1 + seed % 4, 3 + seed, 256);
        host->exit_one_in = 200;
        struct accounts accounts = accounts_new();
        simulate(host, &accounts, 500 * (int)host->cpu_count);
        assert_true(accounts.gap_ns > 0);
        uint64_t known_ns = 0;
        for (unsigned i = 0; i < host->threads->len; i++) {
            const struct simulated_thread *truth = host->threads->pdata[i];
            const struct account *account = account_at(&accounts, i);
            for (int which = REC_RUNNING; which < REC_EXITED; which++)
                assert_true(account->ns[which] <= truth->ns[which]);
            assert_true(truth->state == REC_EXITED || account->until_ns == host->now_ns);
            known_ns += account->ns[REC_RUNNING];
        }
        assert_true(known_ns > 0);
        g_array_unref(accounts.threads);
        simulated_host_free(host);
    }
}

/* Scenes on CPU 0, in which each thread is a process of its own, and its tid is its index. */
static struct timeline *scene(uint32_t threads, uint32_t cgroup_of(uint32_t tid))
{
    struct timeline *timeline = timeline_new(2, US);
    g_autofree struct census_entry *census = g_new0(struct census_entry, threads);
    for (uint32_t tid = 1; tid <= threads; tid++)
        census[tid - 1] = (struct census_entry){.task = {.pid = tid,
                                                         .tid = tid,
                                                         .parent_pid = tid,
                                                         .cgroup_id = cgroup_of(tid),
                                                         .cpu_group = cgroup_of(tid)},
                                                .state = LEAVE_SLEEPING};
    timeline_begin_census(timeline, US);
    timeline_end_census(timeline, US, census, threads);
    timeline_event(timeline, 0, US, event_word(EVENT_CURRENT, THREAD_IDLE, 0), NULL);
    return timeline;
}

static void wake(struct timeline *timeline, uint64_t time_ns, uint32_t tid)
{
    timeline_event(timeline, 1, time_ns, event_word(EVENT_WAKING, tid, 0), NULL);
}

static void run(struct timeline *timeline, uint64_t time_ns, uint32_t tid, enum sched_leave how)
{
    timeline_event(timeline, 0, time_ns, event_word(EVENT_SWITCH, tid, how), NULL);
}

static struct account finish(struct timeline *timeline, uint64_t time_ns, uint32_t tid)
{
    struct accounts accounts = accounts_new();
    collect(&accounts, timeline, time_ns, true);
    struct account account = *account_at(&accounts, tid);
    g_array_unref(accounts.threads);
    timeline_free(timeline);
    return account;
}

static uint32_t first_is_alone(uint32_t tid)
{
    return tid == 1 ? 1 : 2 + tid % 2;
}

TEST(a_waking_may_precede_its_sleepers_switch)
{
    struct timeline *timeline = scene(1, first_is_alone);
    wake(timeline, 1 * MS, 1);
    run(timeline, 1 * MS, 1, LEAVE_RUNNABLE);
    wake(timeline, 2 * MS - 1, 1);
    run(timeline, 2 * MS, THREAD_IDLE, LEAVE_SLEEPING);
    run(timeline, 5 * MS, 1, LEAVE_RUNNABLE);
    assert_int_equal(finish(timeline, 6 * MS, 1).ns[REC_WAITING], 3 * MS);
}

TEST(a_crowd_of_processes_is_blamed_on_its_cgroups)
{
    struct timeline *timeline = scene(201, first_is_alone);
    wake(timeline, MS, 1);
    uint64_t time_ns = MS;
    for (uint32_t tid = 2; tid <= 201; time_ns += tid++ % 2 ? 3 * MS : MS)
        run(timeline, time_ns, tid, LEAVE_SLEEPING);
    run(timeline, time_ns, 1, LEAVE_SLEEPING);
    struct account account = finish(timeline, time_ns, 1);
    assert_int_equal(account.behind_cgroup[2], 100 * MS);
    assert_int_equal(account.behind_cgroup[3], 300 * MS);
    assert_int_equal(account.long_waits, 1);
}

static uint32_t each_is_alone(uint32_t tid)
{
    return tid % 4;
}

/* The first thread gets the CPU ever more seldom, until a wait spans hundreds of turns. */
TEST(every_turn_in_a_wait_goes_to_its_holder)
{
    for (uint32_t seed = 0; seed < 40; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct timeline *timeline = scene(4, each_is_alone);
        uint64_t time_ns = MS, truth[4] = {0};
        for (uint32_t tid = 1; tid <= 4; tid++)
            wake(timeline, time_ns, tid);
        for (uint32_t turn = 0, tid = 0; turn < 2000; turn++) {
            uint32_t former = tid;
            while (tid == former)
                tid = g_rand_int_range(random, 0, 1 << seed % 10) ? g_rand_int_range(random, 2, 5)
                                                                  : g_rand_int_range(random, 1, 5);
            run(timeline, time_ns, tid, LEAVE_RUNNABLE);
            uint64_t ns = g_rand_int_range(random, 0, 1 << (6 + seed / 10 * 6));
            truth[each_is_alone(tid)] += tid == 1 ? 0 : ns;
            time_ns += ns;
        }
        struct account account = finish(timeline, time_ns, 1);
        assert_memory_equal(account.behind_cgroup, truth, sizeof(truth));
    }
}

/* Three are crowded out of the threads and the processes, and two of those share a cgroup. */
TEST(one_process_in_a_crowd_does_not_pass_for_many)
{
    struct timeline *timeline = scene(11, first_is_alone);
    wake(timeline, MS, 1);
    for (uint32_t tid = 2; tid <= 11; tid++)
        run(timeline, (tid - 1) * MS, tid, LEAVE_SLEEPING);
    run(timeline, 11 * MS, 1, LEAVE_SLEEPING);
    struct account account = finish(timeline, 11 * MS, 1);
    assert_int_equal(account.behind[REC_HOLDER_NAMESAKES], 2 * MS);
    assert_int_equal(account.behind[REC_HOLDER_PROCESS], 3 * MS);
}

TEST(a_quota_takes_the_blame_from_whoever_ran_meanwhile)
{
    struct timeline *timeline = scene(2, first_is_alone);
    run(timeline, MS, 1, LEAVE_RUNNABLE);
    run(timeline, 20 * MS, THREAD_IDLE, LEAVE_RUNNABLE);
    run(timeline, 50 * MS, 2, LEAVE_RUNNABLE);
    const __u64 throttled[] = {80 * MS, UINT64_C(20000) << 32 | 100000};
    timeline_event(timeline, 0, 105 * MS, event_word(EVENT_THROTTLED, 1, 0), throttled);
    run(timeline, 105 * MS, 1, LEAVE_RUNNABLE);
    struct account account = finish(timeline, 110 * MS, 1);
    assert_int_equal(account.behind[REC_HOLDER_QUOTA], 80 * MS);
    assert_int_equal(account.behind[REC_HOLDER_THREAD], 5 * MS);
    assert_int_equal(account.quota_us, 20000);
}

TEST(a_thread_that_exits_during_a_census_stays_gone)
{
    struct timeline *timeline = scene(1, first_is_alone);
    run(timeline, MS, 1, LEAVE_RUNNABLE);
    timeline_begin_census(timeline, 2 * MS);
    run(timeline, 3 * MS, THREAD_IDLE, LEAVE_DEAD);
    struct census_entry running = {.task = {.pid = 1, .tid = 1, .parent_pid = 1}, .on_cpu = true};
    timeline_end_census(timeline, 4 * MS, &running, 1);
    assert_int_equal(finish(timeline, 9 * MS, 1).until_ns, 3 * MS);
}

TEST(a_thread_that_outlives_its_reported_end_is_found_again)
{
    struct timeline *timeline = scene(1, first_is_alone);
    run(timeline, MS, 1, LEAVE_RUNNABLE);
    run(timeline, 2 * MS, THREAD_IDLE, LEAVE_DEAD);
    assert_false(timeline_has_doubts(timeline));
    run(timeline, 3 * MS, 1, LEAVE_RUNNABLE);
    assert_true(timeline_has_doubts(timeline));
    timeline_begin_census(timeline, 4 * MS);
    struct census_entry running = {.task = {.pid = 1, .tid = 1, .parent_pid = 1}, .on_cpu = true};
    timeline_end_census(timeline, 4 * MS, &running, 1);
    assert_false(timeline_has_doubts(timeline));
    assert_int_equal(finish(timeline, 9 * MS, 1).ns[REC_RUNNING], 6 * MS);
}

TEST(a_census_describes_a_sleeper_anew)
{
    struct timeline *timeline = scene(1, first_is_alone);
    timeline_begin_census(timeline, MS);
    struct census_entry changed = {.task = {.tid = 1, .parent_pid = 2}, .state = LEAVE_SLEEPING};
    timeline_end_census(timeline, MS, &changed, 1);
    assert_int_equal(finish(timeline, 9 * MS, 2).until_ns, 9 * MS);
}

TEST(a_swamped_host_lists_only_so_many_waits)
{
    struct timeline *timeline = scene(2, first_is_alone);
    uint64_t time_ns = MS;
    for (uint32_t i = 0; i < 20000; i++, time_ns += 20 * MS)
        run(timeline, time_ns, 1 + i % 2, LEAVE_RUNNABLE);
    run(timeline, time_ns + MS, 1, LEAVE_RUNNABLE);
    struct account account = finish(timeline, time_ns + MS, 1);
    assert_int_equal(account.waits, 10000);
    assert_int_equal(account.long_waits, 4000 / 2 + 1);
}

TEST(more_waits_than_a_bucket_holds_are_all_counted)
{
    struct timeline *timeline = scene(2, first_is_alone);
    uint64_t time_ns = MS;
    for (uint32_t i = 0; i < 200001; i++, time_ns += US)
        run(timeline, time_ns, 1 + i % 2, LEAVE_RUNNABLE);
    assert_int_equal(finish(timeline, time_ns, 1).waits, 100000);
}

TEST(a_wait_lies_in_its_bucket)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 100000; i++) {
        uint64_t ns = (uint64_t)g_rand_int(random) << 6 >> g_rand_int_range(random, 0, 38);
        unsigned bucket = wait_bucket(ns);
        assert_in_range(ns, wait_bucket_floor(bucket), wait_bucket_floor(bucket + 1) - 1);
    }
    assert_int_equal(wait_bucket(UINT64_MAX), WAIT_BUCKETS - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_thread_is_accounted_for_to_the_nanosecond),
        cmocka_unit_test(lost_events_invent_nothing),
        cmocka_unit_test(a_waking_may_precede_its_sleepers_switch),
        cmocka_unit_test(a_crowd_of_processes_is_blamed_on_its_cgroups),
        cmocka_unit_test(every_turn_in_a_wait_goes_to_its_holder),
        cmocka_unit_test(one_process_in_a_crowd_does_not_pass_for_many),
        cmocka_unit_test(a_quota_takes_the_blame_from_whoever_ran_meanwhile),
        cmocka_unit_test(a_thread_that_exits_during_a_census_stays_gone),
        cmocka_unit_test(a_thread_that_outlives_its_reported_end_is_found_again),
        cmocka_unit_test(a_census_describes_a_sleeper_anew),
        cmocka_unit_test(a_swamped_host_lists_only_so_many_waits),
        cmocka_unit_test(more_waits_than_a_bucket_holds_are_all_counted),
        cmocka_unit_test(a_wait_lies_in_its_bucket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
