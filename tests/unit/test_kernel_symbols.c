#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <inttypes.h>
#include <unistd.h>

#include "symbols/kernel_symbols.h"

#define CORE                                  \
    "0000000000000000 A fixed_percpu_data\n"  \
    "ffffffff81000000 T _stext\n"             \
    "ffffffff81000000 T startup\n"            \
    "ffffffff81000100 t __do_sys_getpid\n"    \
    "ffffffff81000100 T __ia32_sys_getpid\n"  \
    "ffffffff81000100 T __x64_sys_getpid\n"   \
    "ffffffff810001f0 t __pfx___schedule\n"   \
    "ffffffff81000200 T __sched_text_start\n" \
    "ffffffff81000200 t __schedule\n"         \
    "ffffffff81100000 T _etext\n"             \
    "ffffffff82000000 D jiffies\n"            \
    "ffffffff83000000 t after_text\n"
#define MODULES                             \
    "ffffffffc0003000 t xfs_last\t[xfs]\n"  \
    "ffffffffc0001000 T xfs_first\t[xfs]\n" \
    "ffffffffc0009000 d xfs_data\t[xfs]\n"  \
    "ffffffffc0010000 t bpf_prog_1_old\t[bpf]\n"

struct fixture {
    char *path;
    struct kernel_symbols *symbols;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = g_new0(struct fixture, 1);
    return close(g_file_open_tmp(NULL, &fixture->path, NULL));
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    kernel_symbols_free(fixture->symbols);
    unlink(fixture->path);
    g_free(fixture->path);
    g_free(fixture);
    return 0;
}

static struct kernel_symbols *load(struct fixture *fixture, const char *text, GError **error)
{
    assert_true(g_file_set_contents(fixture->path, text, -1, NULL));
    return fixture->symbols = kernel_symbols_new(fixture->path, error);
}

static void assert_name(struct kernel_symbols *symbols, uint64_t address, const char *expected)
{
    struct kernel_name name;
    g_autofree char *text = kernel_symbols_find(symbols, address, &name)
                                ? g_strdup_printf("%s:%s+%" PRIx64, name.module ? name.module : "",
                                                  name.function, name.offset)
                                : g_strdup("");
    assert_string_equal(text, expected);
}

static void functions_end_where_their_code_does(void **state)
{
    struct kernel_symbols *symbols = load(*state, CORE MODULES, NULL);
    assert_name(symbols, 0x1000, "");
    assert_name(symbols, 0xffffffff81000000, ":startup+0");
    assert_name(symbols, 0xffffffff81000104, ":__x64_sys_getpid+4");
    assert_name(symbols, 0xffffffff810001f4, "");
    assert_name(symbols, 0xffffffff810fffff, ":__schedule+ffdff");
    assert_name(symbols, 0xffffffff81100000, "");
    assert_name(symbols, 0xffffffff83000000, "");
    assert_name(symbols, 0xffffffffc0002fff, "xfs:xfs_first+1fff");
    assert_name(symbols, 0xffffffffc0003010, "xfs:xfs_last+10");
    assert_name(symbols, 0xffffffffc0004000, "");
    assert_name(symbols, 0xffffffffc0009000, "");
    assert_name(symbols, UINT64_MAX, "");
    assert_true(kernel_symbols_is_permanent(symbols, 0xffffffff81000104));
    assert_false(kernel_symbols_is_permanent(symbols, 0xffffffffc0003010));
}

static void programs_come_and_go(void **state)
{
    struct kernel_symbols *symbols = load(*state, CORE MODULES, NULL);
    kernel_symbols_add(symbols, 0xffffffffc0010100, 0x40, "bpf_prog_2_new");
    assert_name(symbols, 0xffffffffc0010010, "bpf:bpf_prog_1_old+10");
    assert_name(symbols, 0xffffffffc001013f, "bpf:bpf_prog_2_new+3f");
    assert_name(symbols, 0xffffffffc0010140, "");
    kernel_symbols_remove(symbols, 0xffffffffc0010100);
    assert_name(symbols, 0xffffffffc0010100, "");
    kernel_symbols_remove(symbols, 0xffffffffc0010000);
    kernel_symbols_modules_changed(symbols);
    assert_name(symbols, 0xffffffffc0010010, "");
}

static void modules_come_and_go(void **state)
{
    struct fixture *fixture = *state;
    struct kernel_symbols *symbols = load(fixture, CORE MODULES, NULL);
    const char *later = CORE "ffffffffc0003000 t tun_read\t[tun]\n";
    assert_true(g_file_set_contents(fixture->path, later, -1, NULL));
    kernel_symbols_modules_changed(symbols);
    assert_name(symbols, 0xffffffffc0003010, "tun:tun_read+10");
    assert_name(symbols, 0xffffffffc0001000, "");

    unlink(fixture->path);
    kernel_symbols_modules_changed(symbols);
    assert_name(symbols, 0xffffffffc0003010, "");
    assert_name(symbols, 0xffffffff81000000, ":startup+0");
}

static void hidden_addresses_are_an_error(void **state)
{
    g_autoptr(GError) error = NULL;
    assert_null(load(*state, "0000000000000000 T _stext\n0000000000000000 T startup\n", &error));
    assert_non_null(strstr(error->message, "hides its addresses"));
}

static void every_random_symbol_is_found_again(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GString) text = g_string_new("ffffffff81000000 T _stext\n");
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    uint64_t starts[5001] = {0xffffffff81000000};
    for (size_t i = 0; i + 1 < G_N_ELEMENTS(starts); i++) {
        g_autofree char *prefix = g_strnfill(g_rand_int_range(random, 1, 400), 'f');
        g_ptr_array_add(names, g_strdup_printf("%s%d", prefix, g_rand_int_range(random, 0, 99)));
        g_string_append_printf(text, "%" PRIx64 " t %s\n", starts[i], (char *)names->pdata[i]);
        starts[i + 1] = starts[i] + g_rand_int_range(random, 1, i % 50 ? 500 : 200000);
    }
    g_string_append_printf(text, "%" PRIx64 " T _etext\n", starts[names->len]);
    struct kernel_symbols *symbols = load(*state, text->str, NULL);
    for (guint i = 0; i < 2 * names->len; i++) {
        uint64_t address = starts[i / 2 + i % 2] - i % 2; /* the first byte, then the last */
        struct kernel_name name;
        assert_true(kernel_symbols_find(symbols, address, &name));
        assert_string_equal(name.function, names->pdata[i / 2]);
        assert_int_equal(name.offset, address - starts[i / 2]);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(functions_end_where_their_code_does),
        TEST(programs_come_and_go),
        TEST(modules_come_and_go),
        TEST(hidden_addresses_are_an_error),
        TEST(every_random_symbol_is_found_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
