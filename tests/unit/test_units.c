#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>

#include "base/clock.h"
#include "base/units.h"

struct spelling {
    const char *text;
    uint64_t value;
};

static void assert_parses(bool (*parse)(const char *, uint64_t *), struct spelling spelling)
{
    uint64_t value = 7;
    if (!parse(spelling.text, &value))
        fail_msg("refused '%s'", spelling.text);
    assert_int_equal(value, spelling.value);
}

static void assert_refuses(bool (*parse)(const char *, uint64_t *), const char *text)
{
    uint64_t value = 7;
    if (parse(text, &value))
        fail_msg("accepted '%s'", text);
    assert_int_equal(value, 7);
}

static void durations_parse(void **state G_GNUC_UNUSED)
{
    static const struct spelling good[] = {
        {"0", 0},
        {"250ms", 250 * NS_PER_MS},
        {"250MS", 250 * NS_PER_MS},
        {".1s", 100 * NS_PER_MS},
        {" 60 S ", 60 * NS_PER_S},
        {"5 Min", 300 * NS_PER_S},
        {"1.5h", 5400 * NS_PER_S},
        {"1h 30m", 5400 * NS_PER_S},
        {"2 days", 172800 * NS_PER_S},
    };
    static const char *const bad[] = {"",    " ",    "60",   "s",       ".s",
                                      "-1s", "1,5s", "1e3s", "1h5",     "1..s",
                                      "1sx", "\xff", "6M",   "300000d", "1.2.3s"};
    for (size_t i = 0; i < G_N_ELEMENTS(good); i++)
        assert_parses(parse_duration, good[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_refuses(parse_duration, bad[i]);
}

static void sizes_parse(void **state G_GNUC_UNUSED)
{
    static const struct spelling good[] = {
        {"4096", 4096},     {"2k", 2048},      {"64M", 64 << 20},  {"1g", 1 << 30},
        {"1 GiB", 1 << 30}, {"1 gb", 1 << 30}, {"1.5Gi", 3 << 29}, {"1T", UINT64_C(1) << 40},
    };
    static const char *const bad[] = {"",     "G",     "-1",       "1,5G",
                                      "1G1M", "1 000", "9999999T", "18446744073709551617"};
    for (size_t i = 0; i < G_N_ELEMENTS(good); i++)
        assert_parses(parse_size, good[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_refuses(parse_size, bad[i]);
}

static void assert_formats(char *(*format)(uint64_t), uint64_t value, const char *expected)
{
    g_autofree char *text = format(value);
    assert_string_equal(text, expected);
}

static void formats_round_to_three_digits(void **state G_GNUC_UNUSED)
{
    assert_formats(format_duration, 0, "0 ns");
    assert_formats(format_duration, 999, "999 ns");
    assert_formats(format_duration, 12345678, "12.3 ms");
    assert_formats(format_duration, 99999999, "100 ms");
    assert_formats(format_duration, 999999999, "1 s");
    assert_formats(format_duration, 90 * NS_PER_S, "1.5 min");
    assert_formats(format_size, 1023, "1023 B");
    assert_formats(format_size, 1536, "1.5 KiB");
    assert_formats(format_size, 64 << 20, "64 MiB");
    assert_formats(format_duration_exact, 90 * NS_PER_S, "90s");
    assert_formats(format_size_exact, 64 << 20, "64M");
}

static void assert_round_trip(bool (*parse)(const char *, uint64_t *), char *(*format)(uint64_t),
                              uint64_t value, uint64_t tolerance)
{
    g_autofree char *text = format(value);
    uint64_t parsed = 0;
    assert_true(parse(text, &parsed));
    assert_in_range(parsed, value - tolerance, value + tolerance);
}

static void what_is_formatted_parses_back(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 2000; i++) {
        uint64_t value = (uint64_t)g_rand_int(random) << 30 >> g_rand_int_range(random, 0, 62);
        assert_round_trip(parse_duration, format_duration_exact, value, 0);
        assert_round_trip(parse_size, format_size_exact, value, 0);
        assert_round_trip(parse_duration, format_duration, value, value / 190);
        assert_round_trip(parse_size, format_size, value, value / 190);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_parse),
        cmocka_unit_test(sizes_parse),
        cmocka_unit_test(formats_round_to_three_digits),
        cmocka_unit_test(what_is_formatted_parses_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
