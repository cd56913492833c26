#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <unistd.h>

#include "auto_names.h"
#include "fake_root.h"
#include "made_jitdump.h"

#define DUMP "jit-7.dump"

enum {
    MEMORY = 128 << 10,
};

static struct jit_names *open_dump(const struct fake_root *root, const char *bytes, size_t length)
{
    fake_root_write(root, DUMP, O_TRUNC, bytes, length);
    struct jit_names *names = jit_names_new(&(struct jit_owner){7, geteuid(), 0}, MEMORY);
    jit_names_add_dump(names, openat(root->fd, DUMP, O_RDONLY | O_CLOEXEC));
    return names;
}

static const char *find(struct jit_names *names, uint64_t address, uint64_t ns)
{
    const char *name = jit_names_find(names, address, (struct jit_moment){ns, -1});
    return name ? name : "";
}

static void records_apply_at_their_times(void **state)
{
    g_autoptr(GString) bytes = new_dump(0);
    add_words(bytes, (uint64_t[]){UINT64_C(24) << 32 | DEBUG_INFO, 10, 0}, 3);
    add_load(bytes, 10, 0x100, 0x21, "old");
    add_load(bytes, 10, 0x100000, 0x30000, "large");
    add_move(bytes, 20, 0x100, 0x200, 0x21);
    add_load(bytes, 30, 0x100, 0x10, "new");
    add_load(bytes, 30, 0x300, 0x10, "");
    auto_names names = open_dump(*state, bytes->str, bytes->len);
    assert_string_equal(find(names, 0x100, 9), "");
    assert_string_equal(find(names, 0x120, 19), "old");
    assert_string_equal(find(names, 0x200, 19), "");
    assert_string_equal(find(names, 0x100, 20), "");
    assert_string_equal(find(names, 0x220, 20), "old");
    assert_string_equal(find(names, 0x100, 30), "new");
    assert_string_equal(find(names, 0x12ffff, 30), "large");
    assert_int_equal(jit_names_report(names).bad_records, 1);
}

static void a_dump_may_end_at_any_byte(void **state)
{
    g_autoptr(GString) bytes = new_dump(0);
    add_load(bytes, 10, 0x100, 2000, "f");
    auto_names names = open_dump(*state, "", 0);
    for (size_t i = 0; i < bytes->len; i++) {
        assert_string_equal(find(names, 0x100, 10), "");
        fake_root_write(*state, DUMP, O_APPEND, bytes->str + i, 1);
        jit_names_refresh(names, -1);
    }
    assert_string_equal(find(names, 0x100, 10), "f");
    assert_int_equal(jit_names_report(names).bad_records, 0);
}

static void assert_unusable(const struct fake_root *root, GString *bytes, const char *why)
{
    auto_names names = open_dump(root, bytes->str, bytes->len);
    assert_string_equal(find(names, 0x100, 99), "");
    assert_non_null(strstr(jit_names_report(names).problem, why));
    g_string_free(bytes, true);
}

static void an_unusable_dump_names_nothing_and_says_why(void **state)
{
    assert_unusable(*state, g_string_prepend(new_dump(0), "text"), "no jitdump header");
    assert_unusable(*state, new_dump(1), "JITDUMP_USE_ARCH_TIMESTAMP");
    GString *bytes = new_dump(0);
    add_load(bytes, 10, 0x100, 0x10, "f");
    add_words(bytes, (uint64_t[]){0, 0}, 2);
    assert_unusable(*state, bytes, "impossible size");
    bytes = new_dump(0);
    add_load(bytes, INT64_MAX, 0x100, 0x10, "f");
    assert_unusable(*state, bytes, "CLOCK_MONOTONIC");
}

static void the_map_fills_in_for_a_buffered_dump(void **state)
{
    const struct fake_root *root = *state;
    static const char map[] = "100 10 old\n100 10 new\n300 10 mapped\n";
    fake_root_write(root, "tmp/perf-7.map", 0, map, strlen(map));
    g_autoptr(GString) bytes = new_dump(0);
    add_load(bytes, 10, 0x100, 0x10, "old");
    add_load(bytes, 20, 0x200, 0x10, "dumped");
    auto_names names = open_dump(root, bytes->str, bytes->len);
    jit_names_refresh(names, root->fd);
    assert_string_equal(find(names, 0x100, 15), "old");
    struct jit_moment later = {30, sizeof map - 1};
    assert_string_equal(jit_names_find(names, 0x100, later), "new");
    assert_string_equal(jit_names_find(names, 0x200, later), "dumped");
    assert_string_equal(jit_names_find(names, 0x300, later), "mapped");
}

/* Slot i is at address 16 * i. Returns how many look-ups lost their name. */
static int replay_at_random(const struct fake_root *root, int slots)
{
    enum {
        STEPS = 30000
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(slots);
    g_autoptr(GString) bytes = new_dump(0);
    g_autofree int *model = g_new0(int, slots);
    g_autofree int *asked = g_new0(int, STEPS);
    g_autofree int *expected = g_new0(int, STEPS);
    for (int step = 1; step < STEPS; step++) {
        uint64_t to = g_rand_int_range(random, 0, slots);
        uint64_t from = g_rand_int_range(random, 0, slots);
        g_autofree char *name = g_strdup_printf("%d", step);
        int code = step;
        if (step % 4) {
            add_load(bytes, step, to * 16, 16, name);
        } else {
            add_move(bytes, step, from * 16, to * 16, 16);
            code = model[from];
            model[from] = 0;
        }
        model[to] = code;
        asked[step] = g_rand_int_range(random, 0, slots);
        expected[step] = model[asked[step]];
    }
    auto_names names = open_dump(root, bytes->str, bytes->len);
    int lost = 0;
    for (int step = 1; step < STEPS; step += 17) {
        long found = strtol(find(names, asked[step] * UINT64_C(16), step), NULL, 10);
        assert_true(found == expected[step] || !found);
        lost += found != expected[step];
        assert_in_range(jit_names_report(names).memory_bytes, 1, MEMORY);
    }
    assert_int_equal(jit_names_report(names).problem != NULL, lost > 0);
    return lost;
}

static void random_dumps_agree_with_an_array(void **state)
{
    assert_int_equal(replay_at_random(*state, 1000), 0);
    assert_int_not_equal(replay_at_random(*state, 20000), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FAKE_ROOT(records_apply_at_their_times),
        IN_FAKE_ROOT(a_dump_may_end_at_any_byte),
        IN_FAKE_ROOT(an_unusable_dump_names_nothing_and_says_why),
        IN_FAKE_ROOT(the_map_fills_in_for_a_buffered_dump),
        IN_FAKE_ROOT(random_dumps_agree_with_an_array),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
