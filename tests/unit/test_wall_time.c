#include "base/wall_time.h"
#include "scene.h"

/* 04:00 local time. */
#define NOW_NS (SCENE_EPOCH_S * NS_PER_S)

static void times_parse(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *text;
        int64_t ms_from_now;
    } cases[] = {
        {"now", 0},
        {"5m", -300000},
        {"1.5 s ago", -1500},
        {"03:59", -60000},
        {"3:59:59.75", -250},
        {"04:01", 60000 - 86400000},
        {"2027-01-02", -4 * INT64_C(3600000)},
        {"2027-01-02 04:00:30", 30000},
        {"2027-01-02t03:00:01.5z", 1500},
        {"2027-01-01T22:00:00-05:00", 0},
        {"@1798858800.001", 1},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int64_t ns = 0;
        if (!parse_time(cases[i].text, NOW_NS, NOW_NS, &ns))
            fail_msg("refused '%s'", cases[i].text);
        assert_int_equal(ns, NOW_NS + cases[i].ms_from_now * NS_PER_MS);
    }
}

static void other_text_is_refused(void **state G_GNUC_UNUSED)
{
    static const char *const cases[] = {"",          "5",   "ago",  "25:00",        "03:60",
                                        "@",         "@5m", "\xff", "@99999999999", "2027-02-30",
                                        "9999-01-01"};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        if (parse_time(cases[i], NOW_NS, NOW_NS, &(int64_t){0}))
            fail_msg("took '%s'", cases[i]);
}

static void what_is_formatted_parses_back(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 500; round++) {
        int64_t ns = NOW_NS + (int64_t)g_rand_int(random) * NS_PER_MS, local = 0, utc = 0;
        g_autofree char *local_text = format_time_local(ns), *utc_text = format_time_utc(ns);
        assert_true(parse_time(local_text, 0, 0, &local) && parse_time(utc_text, 0, 0, &utc));
        assert_int_equal(local, ns);
        assert_int_equal(utc, ns);
    }
}

int main(void)
{
    g_setenv("TZ", "CET-1", true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_parse),
        cmocka_unit_test(other_text_is_refused),
        cmocka_unit_test(what_is_formatted_parses_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
