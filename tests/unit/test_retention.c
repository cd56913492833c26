#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "store/retention.h"

#define TEST(name) static void name(G_GNUC_UNUSED void **state)
#define HOUR_NS (3600 * NS_PER_S)

/* Published windows of 100 bytes of recording and 100 of text; the last ended at time 0. */
static GArray *windows_every(int64_t period_ns, unsigned count)
{
    GArray *windows = g_array_new(false, false, sizeof(struct window));
    for (unsigned number = 1; number <= count; number++) {
        struct window window = {.number = number,
                                .end_ns = -period_ns * (count - number),
                                .recording_bytes = 100,
                                .text_bytes = 100,
                                .state = WINDOW_PUBLISHED,
                                .has_recording = true};
        g_array_append_val(windows, window);
    }
    return windows;
}

/* A letter a window: B if both recording and text stay, R if the recording does, - if nothing. */
static char *outcome(const GArray *windows, uint64_t bytes, uint64_t age_ns, uint64_t latest)
{
    g_autoptr(GArray) removals =
        retention_plan(windows, &(struct retention_limits){bytes, age_ns, 0, latest});
    char *letters = g_strnfill(windows->len, 'B');
    for (unsigned i = 0; i < removals->len; i++) {
        const struct removal *removal = &g_array_index(removals, struct removal, i);
        letters[removal->number - 1] = removal->part == PART_ALL ? '-' : 'R';
    }
    return letters;
}

static void assert_outcome(int64_t period_ns, uint64_t bytes, uint64_t age_ns, const char *expected)
{
    g_autoptr(GArray) windows = windows_every(period_ns, strlen(expected));
    g_autofree char *letters = outcome(windows, bytes, age_ns, windows->len);
    assert_string_equal(letters, expected);
}

TEST(old_text_goes_before_any_recording)
{
    assert_outcome(HOUR_NS, 1200, UINT64_MAX, "BBBBBB");
    assert_outcome(HOUR_NS, 1050, UINT64_MAX, "RRBBBB");
    assert_outcome(HOUR_NS, 850, UINT64_MAX, "RRRRBB");
    assert_outcome(HOUR_NS, 650, UINT64_MAX, "--RRBB");
}

TEST(fresh_text_keeps_half_of_the_room)
{
    assert_outcome(NS_PER_S, 850, UINT64_MAX, "------BBBB");
    assert_outcome(NS_PER_S, 750, UINT64_MAX, "------RBBB");
    assert_outcome(NS_PER_S, 1, UINT64_MAX, "---B");
}

TEST(age_takes_whole_windows_but_none_from_the_future)
{
    assert_outcome(HOUR_NS, 9999, 2 * HOUR_NS, "--BBB");
    assert_outcome(-HOUR_NS, 9999, 1, "BBBBB");
}

TEST(the_limit_leaves_the_reserve_unless_nothing_would)
{
    assert_int_equal(retention_size_limit(500, 400, (struct disk_space){9999, 5000, 100}), 500);
    assert_int_equal(retention_size_limit(5000, 700, (struct disk_space){9999, 200, 100}), 700);
    assert_int_equal(retention_size_limit(5000, 900, (struct disk_space){9999, 0, 100}), 700);
    assert_int_equal(retention_size_limit(5000, 90, (struct disk_space){9999, 0, 100}), 5000);
}

TEST(any_directory_ends_within_its_limit)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 2000; round++) {
        unsigned count = g_rand_int_range(random, 2, 30);
        g_autoptr(GArray) windows =
            windows_every(g_rand_int_range(random, 1, 999) * NS_PER_S, count);
        struct window *all = (struct window *)windows->data;
        for (unsigned i = 0; i < count; i++) {
            all[i].text_bytes = g_rand_boolean(random) ? g_rand_int_range(random, 0, 200) : 0;
            all[i].state = g_rand_int_range(random, 0, 9) ? WINDOW_PUBLISHED : WINDOW_ENDED;
        }
        all[count - 1].state = WINDOW_OPEN;
        uint64_t limit = g_rand_int_range(random, 600, 4000);
        g_autofree char *letters =
            outcome(windows, limit, g_rand_int_range(random, 1, 9) * HOUR_NS, count - 1);

        assert_true(g_str_has_suffix(letters, "BB"));
        assert_null(strchr(letters + strspn(letters, "-"), '-'));
        uint64_t bytes = 0;
        for (unsigned i = 0; i < count; i++)
            bytes += (letters[i] != '-') * all[i].recording_bytes +
                     (letters[i] == 'B') * all[i].text_bytes;
        assert_in_range(bytes, 1, limit);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(old_text_goes_before_any_recording),
        cmocka_unit_test(fresh_text_keeps_half_of_the_room),
        cmocka_unit_test(age_takes_whole_windows_but_none_from_the_future),
        cmocka_unit_test(the_limit_leaves_the_reserve_unless_nothing_would),
        cmocka_unit_test(any_directory_ends_within_its_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
