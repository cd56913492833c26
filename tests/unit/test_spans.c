#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analysis/spans.h"
#include "base/clock.h"

/* Mostly in time order, but some go back, as the windows of another host do. */
static void add_random(struct spans *spans, uint32_t seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    for (int64_t i = 0; i < 20000; i++) {
        int64_t step = g_rand_int_range(random, 0, 50) ? i : g_rand_int_range(random, 0, 20000);
        spans_add(spans, (struct span){.start_ns = step * NS_PER_MS,
                                       .amount = g_rand_int_range(random, 1, 100),
                                       .row = g_rand_int_range(random, 0, 3)});
    }
    spans_finish(spans);
}

static void summing_as_they_come_gives_what_summing_at_the_end_does(G_GNUC_UNUSED void **state)
{
    for (uint32_t seed = 1; seed <= 8; seed++) {
        struct spans bounded = spans_new(100 * seed), whole = spans_new(UINT_MAX);
        add_random(&bounded, seed);
        assert_in_range(bounded.all->len, 1, 100 * seed);
        whole.tick_ns = bounded.tick_ns;
        add_random(&whole, seed);
        assert_int_equal(bounded.all->len, whole.all->len);
        assert_memory_equal(bounded.all->data, whole.all->data,
                            whole.all->len * sizeof(struct span));
        spans_clear(&bounded);
        spans_clear(&whole);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(summing_as_they_come_gives_what_summing_at_the_end_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
