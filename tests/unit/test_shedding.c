/* The policy that keeps profd within its budgets, against a simulated daemon. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

#include "base/clock.h"
#include "budget/shedding.h"

#define TEST(name) static void name(G_GNUC_UNUSED void **state)
#define STEP(name) (1U << SHED_##name)
#define TICK_NS (250 * NS_PER_MS)

/* What a load makes it hold or spend: a base, and more for each step that is not taken. */
struct demand {
    uint64_t base, unless_shed[SHED_STEPS];
};

struct daemon {
    struct demand memory, descriptors, cpu_percent;
    struct shed_load load;
    struct shed_policy policy;
    uint32_t steps, changes;
    uint64_t over_memory_ns;
};

static struct daemon new_daemon(void)
{
    return (struct daemon){.load = {.time_ns = NS_PER_S,
                                    .memory_limit = 64,
                                    .descriptor_limit = 1000,
                                    .cpu_percent_limit = 25}};
}

static uint64_t amount(const struct demand *demand, uint32_t steps)
{
    uint64_t sum = demand->base;
    for (enum shed_step step = 0; step < SHED_STEPS; step++)
        sum += shed_has(steps, step) ? 0 : demand->unless_shed[step];
    return sum;
}

/* Returns all steps that held at some time. They must come in order, and go in reverse. */
static uint32_t run(struct daemon *daemon, uint64_t seconds)
{
    uint32_t seen = 0;
    struct shed_load *load = &daemon->load;
    for (uint64_t ticks = seconds * NS_PER_S / TICK_NS; ticks--;) {
        load->time_ns += TICK_NS;
        load->memory_bytes = amount(&daemon->memory, daemon->steps);
        load->descriptors = amount(&daemon->descriptors, daemon->steps);
        load->cpu_ns += TICK_NS / 100 * amount(&daemon->cpu_percent, daemon->steps);
        daemon->over_memory_ns += load->memory_bytes > load->memory_limit ? TICK_NS : 0;
        uint32_t steps = shed_policy_judge(&daemon->policy, load);
        uint32_t changed = steps ^ daemon->steps;
        assert_true(!changed || changed > (steps & daemon->steps));
        daemon->changes += changed != 0;
        seen |= daemon->steps = steps;
    }
    return seen;
}

TEST(ordinary_use_and_bursts_shed_nothing)
{
    struct daemon daemon = new_daemon();
    daemon.descriptors.base = 900;
    for (int round = 0; round < 10; round++) {
        daemon.memory.base = 59;
        daemon.cpu_percent.base = 100;
        assert_int_equal(run(&daemon, 15), 0);
        daemon.memory.base = 62;
        daemon.cpu_percent.base = 0;
        assert_int_equal(run(&daemon, 1), 0);
        daemon.memory.base = 50;
        assert_int_equal(run(&daemon, 60), 0);
    }
}

TEST(a_slow_cpu_gets_longer_bursts_and_the_same_average)
{
    struct daemon daemon = new_daemon();
    daemon.load.cpu_ns = daemon.load.start_cpu_ns = 8 * NS_PER_S;
    daemon.cpu_percent.unless_shed[SHED_SCHEDULER] = 100;
    assert_int_equal(run(&daemon, 360), 0);
    run(&daemon, 36000);
    assert_in_range(daemon.load.cpu_ns / NS_PER_S, 36360 / 5, 36360 / 4 + 375);
}

TEST(memory_sheds_no_more_than_it_must_and_recovers)
{
    struct daemon daemon = new_daemon();
    daemon.memory =
        (struct demand){57, {[SHED_FLIGHT_RECORDER] = 5, [SHED_CACHES] = 3, [SHED_INLINES] = 12}};
    assert_int_equal(run(&daemon, 600), STEP(FLIGHT_RECORDER) | STEP(CACHES) | STEP(INLINES));
    assert_int_equal(daemon.changes, 3);
    assert_in_range(daemon.over_memory_ns, 1, 2 * NS_PER_S);

    daemon.memory.base = 30;
    run(&daemon, 16);
    assert_int_equal(daemon.steps, 0);
}

TEST(a_step_that_may_not_fit_comes_back_late_but_does)
{
    struct daemon daemon = new_daemon();
    daemon.memory = (struct demand){55, {[SHED_INLINES] = 12}};
    run(&daemon, 5);
    daemon.memory.unless_shed[SHED_INLINES] = 0;
    run(&daemon, 70);
    assert_true(shed_has(daemon.steps, SHED_INLINES));
    run(&daemon, 20);
    assert_int_equal(daemon.steps, 0);
}

TEST(a_load_that_lasts_is_tried_ever_more_rarely)
{
    struct daemon daemon = new_daemon();
    daemon.memory = (struct demand){40, {[SHED_SCHEDULER] = 100}};
    run(&daemon, 3600);
    assert_in_range(daemon.changes, 80, 110);
    assert_in_range(daemon.over_memory_ns, 1, 20 * NS_PER_S);

    daemon.memory.unless_shed[SHED_SCHEDULER] = 0;
    run(&daemon, 80 + 4 * 5);
    assert_int_equal(daemon.steps, 0);
}

TEST(only_the_cpu_budget_thins_samples)
{
    struct daemon daemon = new_daemon();
    daemon.memory.base = 100;
    daemon.load.pointless = STEP(BLOCKED_STACKS);
    assert_int_equal(run(&daemon, 60),
                     STEP(FLIGHT_RECORDER) | STEP(CACHES) | STEP(INLINES) | STEP(SCHEDULER));
    assert_true(daemon.policy.ladders[RESOURCE_MEMORY].exhausted);

    daemon = new_daemon();
    daemon.descriptors.base = 1000;
    assert_int_equal(run(&daemon, 60), STEP(CACHES) | STEP(BLOCKED_STACKS));

    daemon = new_daemon();
    daemon.cpu_percent.base = 100;
    assert_int_equal(shed_ticks_per_sample(run(&daemon, 22)), 1);
    assert_int_equal(shed_ticks_per_sample(run(&daemon, 600)), 64);
    daemon.cpu_percent.base = 0;
    run(&daemon, 70);
    assert_int_equal(daemon.steps, 0);
}

TEST(cpu_averages_its_budget_under_any_load_that_can_be_shed)
{
    for (enum shed_step step = SHED_INLINES; step < SHED_STEPS; step++) {
        for (uint64_t percent = 30; percent <= 200; percent += 34) {
            struct daemon daemon = new_daemon();
            daemon.cpu_percent.base = 2;
            daemon.cpu_percent.unless_shed[step] = percent;
            assert_int_equal(run(&daemon, 3600) >> step, 1);
            assert_in_range(daemon.load.cpu_ns / NS_PER_S, 3600 / 10, 3600 / 4 + 20);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_use_and_bursts_shed_nothing),
        cmocka_unit_test(a_slow_cpu_gets_longer_bursts_and_the_same_average),
        cmocka_unit_test(memory_sheds_no_more_than_it_must_and_recovers),
        cmocka_unit_test(a_step_that_may_not_fit_comes_back_late_but_does),
        cmocka_unit_test(a_load_that_lasts_is_tried_ever_more_rarely),
        cmocka_unit_test(only_the_cpu_budget_thins_samples),
        cmocka_unit_test(cpu_averages_its_budget_under_any_load_that_can_be_shed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
