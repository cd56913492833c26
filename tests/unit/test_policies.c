/* The small decisions that keep profd's cost bounded. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/errand.h"
#include "block_choice.h"
#include "kernel/requirements.h"
#include "resolve/stack_map_policy.h"

#define TEST(name) static void name(G_GNUC_UNUSED void **state)
#define NEXT(...) \
    stack_map_next_capacity(&(struct stack_map_load){.least = 16, .most = 65536, __VA_ARGS__})

TEST(the_stack_map_grows_when_it_fills_quickly)
{
    assert_int_equal(NEXT(.capacity = 16, .stacks = 11), 0);
    assert_int_equal(NEXT(.capacity = 16, .stacks = 12), 64);
    assert_int_equal(NEXT(.capacity = 16, .stacks = 500), 2000);
    assert_int_equal(NEXT(.capacity = 30000, .stacks = 30000), 65536);
    assert_int_equal(NEXT(.capacity = 65536, .stacks = 99999), 0);
}

TEST(a_stale_stack_map_is_renewed_and_an_empty_one_shrunk)
{
    assert_int_equal(NEXT(.capacity = 1024, .stacks = 800, .age_ns = 600 * NS_PER_S), 1024);
    assert_int_equal(NEXT(.capacity = 1024, .daemon_table_full = true), 1024);
    assert_int_equal(NEXT(.capacity = 65536, .stacks = 60000, .reviewed = true, .live = 10), 160);
    assert_int_equal(NEXT(.capacity = 1024, .reviewed = true), 16);
    assert_int_equal(NEXT(.capacity = 16, .reviewed = true), 0);
    assert_int_equal(NEXT(.capacity = 8), 16);
}

TEST(a_steady_load_settles_on_one_size)
{
    for (uint32_t live = 1; live < 200000; live = live * 3 / 2 + 1) {
        for (uint32_t capacity = 16; capacity <= 65536; capacity *= 8) {
            uint32_t size = capacity;
            uint32_t next = size;
            for (int round = 0; round < 4 && next; round++) {
                size = next;
                next = NEXT(.capacity = size, .stacks = live, .reviewed = true, .live = live);
            }
            assert_int_equal(next, 0);
            assert_true(size > live || size == 65536);
        }
    }
}

TEST(sampled_blocks_add_up_at_a_bounded_cost)
{
    static const uint64_t lengths[] = {50 * NS_PER_US, 700 * NS_PER_US, 10 * NS_PER_MS};
    enum {
        SECONDS = 200
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (uint32_t pause_ns = 100000; pause_ns <= 10000000; pause_ns *= 10) {
        struct block_budget budget = {0};
        __u64 usual_ns[3] = {0};
        double truth[3] = {0};
        double estimate[3] = {0};
        unsigned walks = 0;
        for (uint64_t now = NS_PER_S; now < SECONDS * NS_PER_S;) {
            int dice = g_rand_int_range(random, 0, 100);
            int kind = (dice >= 90) + (dice >= 99);
            now += g_rand_int_range(random, 1, 2 * (int)pause_ns);
            uint64_t weight = block_choose(&budget, &usual_ns[kind], lengths[kind], now);
            truth[kind] += (double)lengths[kind];
            if (weight != BLOCK_NOT_TAKEN)
                estimate[kind] += (double)(weight ? weight : lengths[kind]);
            walks += weight != BLOCK_NOT_TAKEN;
        }
        for (int kind = 0; kind < 3; kind++)
            assert_float_equal(estimate[kind] / truth[kind], 1, 0.1);
        assert_in_range(walks, 1, 400 * SECONDS);
    }
}

TEST(a_stall_is_taken_even_among_ten_thousand_sleepers)
{
    struct block_budget budget = {0};
    __u64 sleeper_ns = 10 * NS_PER_MS;
    __u64 stalling_ns = 0;
    unsigned walks = 0;
    for (uint64_t now = 0; now < 5 * NS_PER_S; now += 1009) {
        walks += block_choose(&budget, &sleeper_ns, 10 * NS_PER_MS, now) != BLOCK_NOT_TAKEN;
        if (now / 1009 % 100000 == 99999)
            assert_int_equal(block_choose(&budget, &stalling_ns, 50 * NS_PER_MS, now), 0);
        else
            block_choose(&budget, &stalling_ns, 5 * NS_PER_US, now + 1);
    }
    assert_in_range(walks, 500, 2500);
}

TEST(kernels_that_can_freeze_are_known_by_their_patch_level)
{
    assert_true(kernel_can_freeze("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)"));
    assert_false(kernel_can_freeze("6.1.0-10-amd64", "#1 SMP Debian 6.1.37-1 (2023-07-03)"));
    assert_true(kernel_can_freeze("6.2.0-39-generic", "#40-Ubuntu SMP"));
    assert_true(kernel_can_freeze("6.3.9", "#1"));
    assert_false(kernel_can_freeze("6.3.10", "#1"));
    assert_false(kernel_can_freeze("6.12-rc1", "#1"));
}

struct gate {
    GMutex lock;
    GAsyncQueue *discarded;
};

static void pass_gate(void *gate)
{
    g_mutex_lock(&((struct gate *)gate)->lock);
    g_mutex_unlock(&((struct gate *)gate)->lock);
}

static void note_discard(void *gate)
{
    g_async_queue_push(((struct gate *)gate)->discarded, gate);
}

TEST(a_stuck_errand_holds_up_no_other)
{
    struct errands *errands = errands_new(300 * NS_PER_MS);
    struct gate shut = {.discarded = g_async_queue_new()};
    struct gate open = {.discarded = shut.discarded};
    g_mutex_lock(&shut.lock);
    assert_false(errands_run(errands, pass_gate, &shut, note_discard));
    assert_true(errands_run(errands, pass_gate, &open, note_discard));
    assert_int_equal(errands_abandoned(errands), 1);
    assert_int_equal(g_async_queue_length(shut.discarded), 0);
    g_mutex_unlock(&shut.lock);
    assert_ptr_equal(g_async_queue_pop(shut.discarded), &shut);
    errands_free(errands);
    g_async_queue_unref(shut.discarded);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_stack_map_grows_when_it_fills_quickly),
        cmocka_unit_test(a_stale_stack_map_is_renewed_and_an_empty_one_shrunk),
        cmocka_unit_test(a_steady_load_settles_on_one_size),
        cmocka_unit_test(sampled_blocks_add_up_at_a_bounded_cost),
        cmocka_unit_test(a_stall_is_taken_even_among_ten_thousand_sleepers),
        cmocka_unit_test(kernels_that_can_freeze_are_known_by_their_patch_level),
        cmocka_unit_test(a_stuck_errand_holds_up_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
