/* The rule cache and the mappings, each against a plain array. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/array.h"
#include "process/mapping.h"
#include "unwind/rule_cache.h"

#define TEST(name) static void name(G_GNUC_UNUSED void **state)

/* Every byte's rule follows from where it is, with rows as dense as the page's number says. */
static int32_t row_start(uint64_t frame)
{
    uint64_t length = 1 + frame / UNWIND_PAGE_BYTES % 6 * 13;
    return (int32_t)(frame % UNWIND_PAGE_BYTES / length * length);
}

static int32_t expected_offset(uint64_t frame)
{
    return row_start(frame) + (int32_t)(frame_file(frame) * UNWIND_PAGE_BYTES);
}

static const struct unwind_rule *learn(struct rule_cache *cache, uint64_t frame)
{
    g_autoptr(GArray) rows = array_of(struct unwind_row);
    uint64_t page = frame - frame % UNWIND_PAGE_BYTES;
    for (int32_t at = 0; at < UNWIND_PAGE_BYTES; at++) {
        struct unwind_row row = {at,
                                 {.kind = UNWIND_DIRECT, .cfa_offset = expected_offset(page + at)}};
        if (row_start(page + at) == at)
            g_array_append_val(rows, row);
    }
    return rule_cache_learn(cache, frame, (void *)rows->data, rows->len);
}

/* Returns how many look-ups had to learn. */
static unsigned look_up_at_random(uint32_t slots, int files)
{
    g_autofree struct unwind_line *lines = g_new0(struct unwind_line, slots);
    g_autofree struct unwind_rule *rules = g_new0(struct unwind_rule, UNWIND_RULES);
    struct rule_cache *cache = rule_cache_new(lines, slots, rules);
    g_autoptr(GRand) random = g_rand_new_with_seed(slots);
    unsigned lessons = 0;
    for (int i = 0; i < 20000 && lessons < 300; i++) {
        uint64_t frame = frame_in_file(g_rand_int_range(random, 1, files + 1),
                                       g_rand_int_range(random, 0, 12 * UNWIND_PAGE_BYTES));
        const struct unwind_rule *rule = rule_cache_find(cache, frame);
        lessons += !rule;
        assert_int_equal((rule ? rule : learn(cache, frame))->cfa_offset, expected_offset(frame));
    }
    rule_cache_free(cache);
    return lessons;
}

TEST(a_page_is_learned_once)
{
    assert_in_range(look_up_at_random(1 << 18, 3), 36, 40);
}

TEST(a_crowded_cache_forgets_but_is_never_wrong)
{
    assert_int_equal(look_up_at_random(256, 3), 300);
    assert_int_equal(look_up_at_random(1 << 16, 40), 300);
}

TEST(a_page_in_a_full_cache_evicts_only_one_other)
{
    enum {
        SLOTS = 1024,
        FILES = 400
    };
    static struct unwind_line lines[SLOTS];
    static struct unwind_rule rules[UNWIND_RULES];
    struct rule_cache *cache = rule_cache_new(lines, SLOTS, rules);
    const struct unwind_row row = {.rule.kind = UNWIND_DIRECT};
    for (uint32_t file = 1; file <= FILES; file++)
        rule_cache_learn(cache, frame_in_file(file, 0), &row, 1);
    unsigned whole = 0;
    for (uint32_t file = 1; file <= FILES; file++) {
        bool known = rule_cache_find(cache, frame_in_file(file, 0));
        for (uint32_t at = 0; at < UNWIND_PAGE_BYTES; at += UNWIND_BLOCK_BYTES)
            assert_int_equal(rule_cache_find(cache, frame_in_file(file, at)) != NULL, known);
        whole += known;
    }
    assert_int_equal(whole, SLOTS / (UNWIND_PAGE_BYTES / UNWIND_BLOCK_BYTES));
    rule_cache_free(cache);
}

TEST(later_mappings_hide_earlier_ones)
{
    enum {
        PAGES = 64
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(mappings_t) mappings = mappings_new();
    uint64_t inodes[PAGES] = {0};
    uint64_t offsets[PAGES] = {0};
    for (uint64_t inode = 1; inode < 2000; inode++) {
        int start = g_rand_int_range(random, 0, PAGES);
        int end = g_rand_int_range(random, start, MIN(start + 12, PAGES)) + 1;
        struct mapping mapping = {.start = start, .end = end, .offset = inode, .inode = inode};
        mapping_set_path(&mapping, "/lib/a.so (deleted)");
        mappings_add(mappings, &mapping);
        for (int page = start; page < end; page++) {
            inodes[page] = inode;
            offsets[page] = inode + page - start;
        }
        g_autoptr(mappings_t) copy = mappings_copy(mappings);
        for (int page = 0; page < PAGES; page++) {
            const struct mapping *found = mappings_find(copy, page);
            assert_int_equal(found ? found->inode : 0, inodes[page]);
            assert_int_equal(found ? found->offset + page - found->start : 0, offsets[page]);
        }
    }
    assert_string_equal(mappings->data[0].path, "/lib/a.so");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_page_is_learned_once),
        cmocka_unit_test(a_crowded_cache_forgets_but_is_never_wrong),
        cmocka_unit_test(a_page_in_a_full_cache_evicts_only_one_other),
        cmocka_unit_test(later_mappings_hide_earlier_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
