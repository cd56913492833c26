#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/intern.h"

static void fixed_keys_are_numbered_in_order(void **state)
{
    (void)state;
    const uint32_t count = 100000;
    g_autoptr(intern_t) table = intern_new(sizeof(uint32_t[3]));
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t i = 0; i < count; i++) {
            uint32_t key[] = {i / 7, 0, i % 7};
            assert_int_equal(intern_find(table, key), pass ? i + 1 : 0);
            assert_int_equal(intern_add(table, key), i + 1);
            assert_memory_equal(intern_key(table, i + 1), key, sizeof(key));
        }
    }
    assert_int_equal(intern_count(table), count);
    assert_in_range(intern_memory_bytes(table), count * (12 + 5), count * (12 + 11));
}

static void keys_that_differ_only_in_size_stay_apart(void **state)
{
    (void)state;
    static const char zeros[300];
    g_autoptr(intern_t) table = intern_new(INTERN_ANY_SIZE);
    for (int pass = 0; pass < 2; pass++) {
        for (size_t size = 0; size <= sizeof(zeros); size++) {
            assert_int_equal(intern_add_sized(table, zeros, size), size + 1);
            assert_int_equal(intern_key_size(table, size + 1), size);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fixed_keys_are_numbered_in_order),
        cmocka_unit_test(keys_that_differ_only_in_size_stay_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
