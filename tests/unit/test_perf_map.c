#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "auto_names.h"
#include "base/clock.h"
#include "base/fd.h"
#include "fake_root.h"
#include "jit/jit_formats.h"
#include "jit/perf_map.h"

#define MAP "tmp/perf-7.map"

enum {
    MEMORY = 4 << 20,
    SMALL_MEMORY = 128 << 10,
};

static struct jit_names *new_names(uint64_t memory)
{
    struct jit_owner owner = {7, geteuid(), clock_ns(CLOCK_REALTIME) - 60 * NS_PER_S};
    return jit_names_new(&owner, memory);
}

static void append(const struct fake_root *root, const char *text)
{
    fake_root_write(root, MAP, O_APPEND, text, strlen(text));
}

static void rewrite(const struct fake_root *root, const char *text)
{
    fake_root_write(root, MAP, O_TRUNC, text, strlen(text));
}

static void age_map(const struct fake_root *root, int seconds)
{
    struct timespec then = {time(NULL) - seconds, 1};
    assert_return_code(utimensat(root->fd, MAP, (struct timespec[]){then, then}, 0), 0);
}

static struct jit_moment unstamped(void)
{
    return (struct jit_moment){clock_ns(CLOCK_MONOTONIC), JIT_MAP_BYTES_UNKNOWN};
}

static struct jit_moment stamped(const struct fake_root *root)
{
    struct stat status;
    assert_return_code(fstatat(root->fd, MAP, &status, 0), 0);
    return (struct jit_moment){clock_ns(CLOCK_MONOTONIC), status.st_size};
}

static const char *find(struct jit_names *names, uint64_t address, struct jit_moment moment)
{
    const char *name = jit_names_find(names, address, moment);
    return name ? name : "";
}

static void a_reused_address_has_each_name_in_its_time(void **state)
{
    const struct fake_root *root = *state;
    auto_names names = new_names(MEMORY);
    assert_int_equal(jit_names_refresh(names, root->fd), -1);
    assert_null(jit_names_report(names).problem);
    append(root, "100 40 old\n");
    struct jit_moment before = stamped(root);
    append(root, "110 10 new\n200 10 first\n200 10 second\n300 10 ha");
    struct jit_moment after = stamped(root);
    assert_true(jit_names_refresh(names, root->fd) >= 0);

    assert_string_equal(find(names, 0x110, before), "old");
    assert_string_equal(find(names, 0x200, before), "first");
    assert_string_equal(find(names, 0x110, after), "new");
    assert_string_equal(find(names, 0x120, after), "old");
    assert_string_equal(find(names, 0x140, after), "");
    assert_string_equal(find(names, 0x200, after), "second");
    assert_string_equal(find(names, 0x300, after), "");
    append(root, "lf\n");
    assert_return_code(unlinkat(root->fd, MAP, 0), 0);
    jit_names_refresh(names, -1);
    assert_string_equal(find(names, 0x300, after), "half");
}

static void without_a_size_only_what_changed_meanwhile_is_unnamed(void **state)
{
    const struct fake_root *root = *state;
    auto_names names = new_names(MEMORY);
    append(root, "100 10 ancient\n100 10 old\n200 10 kept\n300 10 same\n");
    age_map(root, 5);
    struct jit_moment quiet = unstamped();
    jit_names_refresh(names, root->fd);
    struct jit_moment busy = unstamped();
    append(root, "100 10 new\n300 10 same\n400 10 once\n500 10 a\n508 8 b\n");
    jit_names_refresh(names, root->fd);

    assert_string_equal(find(names, 0x100, quiet), "old");
    assert_string_equal(find(names, 0x100, busy), "");
    assert_string_equal(find(names, 0x200, busy), "kept");
    assert_string_equal(find(names, 0x300, busy), "same");
    assert_string_equal(find(names, 0x400, busy), "once");
    assert_string_equal(find(names, 0x500, busy), "a");
    assert_string_equal(find(names, 0x508, busy), "");
    assert_string_equal(find(names, 0x100, unstamped()), "new");
}

static void good_lines_are_used_and_bad_ones_counted(void **state)
{
    const struct fake_root *root = *state;
    auto_names names = new_names(MEMORY);
    static const char mess[] =
        "\n\r\n100 10 crlf\r\n\0\0\0\n200 10 n\0l\n7f0\n0x300 0x10 a b\n400 10 ";
    fake_root_write(root, MAP, 0, mess, sizeof mess - 1);
    g_autofree char *huge = g_strnfill(1 << 20, 'x');
    append(root, huge);
    append(root, "\n500 10 last\n");
    jit_names_refresh(names, root->fd);

    struct jit_moment now = stamped(root);
    assert_string_equal(find(names, 0x100, now), "crlf");
    assert_string_equal(find(names, 0x200, now), "");
    assert_string_equal(find(names, 0x300, now), "a b");
    assert_int_equal(strlen(find(names, 0x400, now)), JIT_NAME_MAX);
    assert_string_equal(find(names, 0x500, now), "last");
    assert_int_equal(jit_names_report(names).bad_records, 3);
}

static void write_snapshot(const struct fake_root *root, const char *middle, const char *end)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (int i = 1; i < 1000; i++)
        g_string_append_printf(text, "0x%016x 0x%016x %s\n", i * 16, 16, i == 500 ? middle : "m");
    rewrite(root, g_string_append(text, end)->str);
}

static void a_rewrite_is_noticed_whatever_its_size(void **state)
{
    const struct fake_root *root = *state;
    static const char *const ends[] = {"0x9000 0x10 z\n", "0x9000 0x10 z\n0x9010 0x10 y\n", ""};
    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
        auto_names names = new_names(MEMORY);
        write_snapshot(root, "old", ends[0]);
        age_map(root, 5);
        jit_names_refresh(names, root->fd);
        struct jit_moment before = stamped(root);
        assert_string_equal(find(names, 8000, before), "old");

        write_snapshot(root, "new", ends[i]);
        jit_names_refresh(names, root->fd);
        assert_string_equal(find(names, 8000, before), "");
        assert_string_equal(find(names, 16, before), "m");
        assert_string_equal(find(names, 0x9010, before), i == 1 ? "y" : "");
        assert_string_equal(find(names, 8000, stamped(root)), "new");
        assert_string_equal(find(names, 0x9000, stamped(root)), *ends[i] ? "z" : "");
    }
}

static void a_rewrite_after_the_refresh_gives_no_wrong_name(void **state)
{
    const struct fake_root *root = *state;
    for (int lines_were_read = 0; lines_were_read < 2; lines_were_read++) {
        auto_names names = new_names(MEMORY);
        rewrite(root, "100 10 old\n200 10 any\n");
        age_map(root, 5);
        jit_names_refresh(names, root->fd);
        struct jit_moment before = stamped(root);
        if (lines_were_read)
            assert_string_equal(find(names, 0x200, before), "any");
        rewrite(root, "100 10 new\n200 10 any\n");
        assert_string_equal(find(names, 0x100, before), "");
        assert_string_equal(find(names, 0x100, stamped(root)), "new");
    }
}

static void a_replaced_map_is_followed(void **state)
{
    const struct fake_root *root = *state;
    auto_names names = new_names(MEMORY);
    append(root, "100 10 old\n");
    int old_fd = jit_names_refresh(names, root->fd);
    int64_t old_size = stamped(root).map_bytes;
    assert_return_code(unlinkat(root->fd, MAP, 0), 0);
    append(root, "100 10 mid\n100 10 new\n");
    assert_int_not_equal(jit_names_refresh(names, root->fd), old_fd);
    struct jit_moment stale = {clock_ns(CLOCK_MONOTONIC), old_size};
    assert_string_equal(find(names, 0x100, stale), "new");
}

static void assert_refused(const struct fake_root *root, uid_t uid, const char *why)
{
    struct jit_owner owner = {7, uid, clock_ns(CLOCK_REALTIME) - 60 * NS_PER_S};
    auto_names names = jit_names_new(&owner, MEMORY);
    assert_int_equal(jit_names_refresh(names, root->fd), -1);
    assert_null(jit_names_find(names, 0x100, unstamped()));
    struct jit_report report = jit_names_report(names);
    assert_false(report.has_file);
    assert_non_null(strstr(report.problem, "/" MAP));
    assert_non_null(strstr(report.problem, why));
    assert_return_code(unlinkat(root->fd, MAP, 0), 0);
}

static void only_the_process_s_own_plain_file_is_read(void **state)
{
    const struct fake_root *root = *state;
    fake_root_write(root, "secret", 0, "100 10 s\n", 9);
    assert_return_code(mkfifoat(root->fd, MAP, 0600), 0);
    assert_refused(root, geteuid(), "not a regular file");
    assert_return_code(symlinkat("../secret", root->fd, MAP), 0);
    assert_refused(root, geteuid(), "symbolic link");
    assert_return_code(linkat(root->fd, "secret", root->fd, MAP, 0), 0);
    assert_refused(root, geteuid(), "hard link");
    append(root, "100 10 s\n");
    assert_refused(root, geteuid() + 1, "another user");
    append(root, "100 10 s\n");
    age_map(root, 62);
    assert_refused(root, geteuid(), "older than the process");
}

static void a_linked_tmp_resolves_within_the_root(void **state)
{
    const struct fake_root *root = *state;
    auto_names names = new_names(MEMORY);
    fake_root_write(root, "inside/perf-7.map", 0, "100 10 f\n", 9);
    assert_return_code(unlinkat(root->fd, "tmp", AT_REMOVEDIR), 0);
    assert_return_code(symlinkat("../../../inside", root->fd, "tmp"), 0);
    jit_names_refresh(names, root->fd);
    assert_string_equal(find(names, 0x100, unstamped()), "f");
}

static void a_huge_sparse_map_costs_little_and_its_end_is_used(void **state)
{
    const struct fake_root *root = *state;
    auto_names names = new_names(MEMORY);
    auto_fd int fd = openat(root->fd, MAP, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(pwrite(fd, "\n100 10 f\n", 10, INT64_C(1) << 40), 10);
    jit_names_refresh(names, root->fd);
    for (int i = 0; i < 10000; i++)
        assert_string_equal(find(names, 0x200, stamped(root)), "");
    assert_string_equal(find(names, 0x100, stamped(root)), "f");
}

struct line {
    uint64_t start, end;
};

struct model {
    const struct fake_root *root;
    GRand *random;
    GArray *lines; /* line i is named fI */
    int space;
};

static void write_random_lines(struct model *model, int count)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (int i = 0; i < count; i++) {
        int start = g_rand_int_range(model->random, 0, model->space);
        int size = g_rand_int_range(model->random, 0, 200);
        int padding = g_rand_int_range(model->random, 0, i % 500 ? 40 : 3000);
        g_string_append_printf(text, "%x %x f%u%*s\n%s", start, size, model->lines->len, padding,
                               "", i % 7 ? "" : "junk\n");
        g_array_append_val(model->lines, ((struct line){start, start + size}));
    }
    append(model->root, text->str);
}

static long expected_line(const struct model *model, uint64_t address, size_t written)
{
    const struct line *lines = (const struct line *)model->lines->data;
    long found = -1;
    for (size_t i = 0; i < model->lines->len && (i < written || found < 0); i++)
        if (lines[i].start <= address && address < lines[i].end)
            found = (long)i;
    return found;
}

static long found_line(struct jit_names *names, uint64_t address, struct jit_moment moment)
{
    const char *name = jit_names_find(names, address, moment);
    return name ? strtol(name + 1, NULL, 10) : -1;
}

/* With too little memory a name may come late, and one from a later line not at all. */
static void check_address(const struct model *model, struct jit_names *names, uint64_t memory,
                          struct jit_moment moment, size_t written)
{
    uint64_t address = g_rand_int_range(model->random, 0, model->space);
    long expected = expected_line(model, address, written);
    long found = found_line(names, address, moment);
    bool is_optional = memory == SMALL_MEMORY && expected >= (long)written;
    for (int tries = 0; found < 0 && expected >= 0 && !is_optional && tries < 3; tries++) {
        jit_names_refresh(names, model->root->fd);
        found = found_line(names, address, moment);
    }
    if (found >= 0 || !is_optional)
        assert_int_equal(found, expected);
    assert_in_range(jit_names_report(names).memory_bytes, 1, memory);
}

static void check_against_model(const struct fake_root *root, int seed, int space, uint64_t memory)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(GArray) lines = g_array_new(false, false, sizeof(struct line));
    struct model model = {root, random, lines, space};
    auto_names names = new_names(memory);
    rewrite(root, "");
    for (int round = 0; round < 8; round++) {
        write_random_lines(&model, round == seed % 4 ? 30000 : g_rand_int_range(random, 0, 2000));
        struct jit_moment moment = stamped(root);
        size_t written = lines->len;
        write_random_lines(&model, g_rand_int_range(random, 0, 2000));
        jit_names_refresh(names, root->fd);
        for (int i = 0; i < (memory == SMALL_MEMORY ? 5 : 40); i++)
            check_address(&model, names, memory, moment, written);
    }
    assert_int_equal(jit_names_report(names).problem != NULL, memory == SMALL_MEMORY);
}

static void random_maps_agree_with_a_plain_search(void **state)
{
    for (int seed = 0; seed < 4; seed++) {
        check_against_model(*state, seed, 20000, MEMORY);
        check_against_model(*state, seed, 3000000, MEMORY);
    }
}

static void a_map_too_large_for_memory_still_gives_right_names(void **state)
{
    for (int seed = 0; seed < 4; seed++)
        check_against_model(*state, seed, 3000000, SMALL_MEMORY);
}

static void lines_too_dense_for_memory_are_not_read_over_and_over(void **state)
{
    const struct fake_root *root = *state;
    g_autoptr(GString) text = g_string_new(NULL);
    for (int address = 0; address < 16000; address++)
        g_string_append_printf(text, "%x 1 f\n", address);
    append(root, text->str);
    struct perf_map *map = perf_map_new(openat(root->fd, MAP, O_RDONLY | O_CLOEXEC));
    const int64_t plenty = 1000 * (int64_t)text->len;
    struct jit_budget budget = {plenty, true, SMALL_MEMORY};
    perf_map_find(map, 0, stamped(root), &budget);
    perf_map_free(map);
    assert_in_range(plenty - budget.work, text->len, 50 * text->len);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FAKE_ROOT(a_reused_address_has_each_name_in_its_time),
        IN_FAKE_ROOT(without_a_size_only_what_changed_meanwhile_is_unnamed),
        IN_FAKE_ROOT(good_lines_are_used_and_bad_ones_counted),
        IN_FAKE_ROOT(a_rewrite_is_noticed_whatever_its_size),
        IN_FAKE_ROOT(a_rewrite_after_the_refresh_gives_no_wrong_name),
        IN_FAKE_ROOT(a_replaced_map_is_followed),
        IN_FAKE_ROOT(only_the_process_s_own_plain_file_is_read),
        IN_FAKE_ROOT(a_linked_tmp_resolves_within_the_root),
        IN_FAKE_ROOT(a_huge_sparse_map_costs_little_and_its_end_is_used),
        IN_FAKE_ROOT(random_maps_agree_with_a_plain_search),
        IN_FAKE_ROOT(a_map_too_large_for_memory_still_gives_right_names),
        IN_FAKE_ROOT(lines_too_dense_for_memory_are_not_read_over_and_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
