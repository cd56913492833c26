#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>
#include <string.h>

#include "jit/jit_formats.h"
#include "jit/range_table.h"
#include "jit/runtime.h"

enum {
    SPACE = 6000,
    AMBIGUOUS = -1,
};

static void change_at_random(GRand *random, struct range_table *table, int *model)
{
    int size = g_rand_int_range(random, 0, g_rand_int_range(random, 0, 300) ? 6 : 900);
    int start = g_rand_int_range(random, 0, SPACE - size);
    int name = g_rand_int_range(random, 1, 4);
    struct code_range range = {start, size, name, .name_length = 1};
    int operation = g_rand_int_range(random, 0, size ? 4 : 3);
    if (operation == 0)
        range_table_put(table, range);
    else if (operation == 1)
        range_table_fill(table, range);
    else if (operation == 2)
        range_table_merge(table, range);
    else
        range_table_erase(table, start, start + size);
    for (int *cell = model + start; cell < model + start + size; cell++) {
        if (operation == 3)
            *cell = 0;
        else if (operation == 0 || !*cell)
            *cell = name;
        else if (operation == 2 && *cell != name)
            *cell = AMBIGUOUS;
    }
}

static void the_table_agrees_with_an_array(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct range_table table = {0};
    int model[SPACE] = {0};
    for (int round = 0; round < 200; round++) {
        for (int i = 0; i < 300; i++)
            change_at_random(random, &table, model);
        for (int address = 0; address < SPACE; address++) {
            const struct code_range *range = range_table_find(&table, address);
            int name = range ? (int)range->name_hash : 0;
            assert_int_equal(range && !range->name_length ? AMBIGUOUS : name, model[address]);
        }
    }
    range_table_erase(&table, 0, SPACE);
    assert_int_equal(table.bytes, 0);
    range_table_clear(&table);
}

static void assert_line(const char *line, uint64_t start, uint32_t size, const char *name)
{
    struct jit_entry entry;
    assert_int_equal(perf_map_parse_line(line, strlen(line), &entry), JIT_ENTRY_LOAD);
    assert_int_equal(entry.start, start);
    assert_int_equal(entry.size, size);
    assert_int_equal(entry.name_length, strlen(name));
    assert_memory_equal(entry.name, name, strlen(name));
}

static void lines_of_every_dialect_parse(void **state G_GNUC_UNUSED)
{
    assert_line("7f3a1c 2f JS:*f a.js:1:9", 0x7f3a1c, 0x2f, "JS:*f a.js:1:9");
    assert_line("0x00007f00000000a0 0x0000000000000158 int A.b(int, long)", 0x7f00000000a0, 0x158,
                "int A.b(int, long)");
    assert_line("0X7FAB 1C $lists:map/2\r", 0x7fab, 0x1c, "$lists:map/2");
    assert_line("  10\t20  add", 0x10, 0x20, "add");
}

static void malformed_lines_are_bad(void **state G_GNUC_UNUSED)
{
    static const char *const lines[] = {
        "10",
        "10 20",
        "10 20 ",
        "10 2g f",
        "-10 20 f",
        "0x 20 f",
        "10000000000000000 1 f",
        "ffffffffffffffff 2 f",
        "10 100000000 f",
    };
    struct jit_entry entry;
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++)
        assert_int_equal(perf_map_parse_line(lines[i], strlen(lines[i]), &entry), JIT_ENTRY_BAD);
}

static void a_long_name_is_cut_between_characters(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) line = g_string_new("10 20 ");
    for (int i = 0; i < JIT_NAME_MAX; i++)
        g_string_append(line, "€");
    g_autofree char *name = g_strndup(line->str + 6, JIT_NAME_MAX - JIT_NAME_MAX % 3);
    assert_line(line->str, 0x10, 0x20, name);
}

static void assert_within(enum jit_entry_kind kind, const struct jit_entry *entry,
                          const char *bytes, size_t length)
{
    if (kind != JIT_ENTRY_LOAD)
        return;
    assert_true(entry->name >= bytes && entry->name + entry->name_length <= bytes + length);
    assert_in_range(entry->name_length, 1, JIT_NAME_MAX);
    assert_null(memchr(entry->name, '\0', entry->name_length));
    assert_true(entry->start + entry->size >= entry->start);
}

static void random_bytes_never_lead_a_parser_outside_them(void **state G_GNUC_UNUSED)
{
    static const char text[] = "01af x\r\t\x80";
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    for (int round = 0; round < 40000; round++) {
        size_t length = g_rand_int_range(random, 1, 90);
        g_autofree char *bytes = g_malloc0(length);
        for (size_t i = 0; i < length; i++)
            if (round % 2 || g_rand_int_range(random, 0, 5) == 0)
                bytes[i] = text[g_rand_int_range(random, 0, sizeof text)];
        struct jit_entry entry;
        assert_within(perf_map_parse_line(bytes, length, &entry), &entry, bytes, length);
        assert_within(jitdump_parse_record(bytes, length, &entry), &entry, bytes, length);
    }
}

static void runtimes_are_known_by_their_files(void **state G_GNUC_UNUSED)
{
    assert_int_equal(runtime_of_file("/usr/bin/node (deleted)"), RUNTIME_NODE);
    assert_int_equal(runtime_of_file("libnode.so.108"), RUNTIME_NODE);
    assert_int_equal(runtime_of_file("/opt/chrome-headless-shell"), RUNTIME_CHROMIUM);
    assert_int_equal(runtime_of_file("/jdk/lib/server/libjvm.so"), RUNTIME_JVM);
    assert_int_equal(runtime_of_file("/memfd:doublemapper (deleted)"), RUNTIME_DOTNET);
    assert_int_equal(runtime_of_file("/lib/libluajit-5.1.so.2.1.0"), RUNTIME_LUAJIT);
    assert_int_equal(runtime_of_file("/erts-13.1/bin/beam.smp"), RUNTIME_ERLANG);
    assert_int_equal(runtime_of_file("/usr/bin/node_exporter"), RUNTIME_NONE);
    assert_int_equal(runtime_of_file("/opt/node/libc.so.6"), RUNTIME_NONE);
    assert_non_null(strstr(runtime_map_advice(RUNTIME_NODE), "--perf-basic-prof"));
    assert_non_null(strstr(runtime_frame_pointer_advice(RUNTIME_JVM), "+PreserveFramePointer"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_agrees_with_an_array),
        cmocka_unit_test(lines_of_every_dialect_parse),
        cmocka_unit_test(malformed_lines_are_bad),
        cmocka_unit_test(a_long_name_is_cut_between_characters),
        cmocka_unit_test(random_bytes_never_lead_a_parser_outside_them),
        cmocka_unit_test(runtimes_are_known_by_their_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
