/* The tables that the sandboxed child sends, and their way into the kernel's cache of rules. */
#include <string.h>

#include "symbols/debug_search.h"
#include "symbols/elf_protocol.h"
#include "target.h"
#include "unwind/rule_cache.h"
#include "unwind_generated.h"

enum {
    SLOTS = 64,
    OFFSETS = 4,
};

static const uint64_t offsets[OFFSETS] = {0, 0x1010, UINT32_MAX, UINT64_MAX};

static void check_name(void *calls, size_t index, const struct elf_name *name)
{
    g_assert_cmpuint(index, ==, (*(size_t *)calls)++);
    g_assert_cmpuint(name->function_offset, <=, offsets[index]);
    for (const struct source_frame *at = name->frames; at < name->frames + name->frame_count; at++)
        g_assert_true(*at->function && strlen(at->function) <= ELF_MAX_TEXT &&
                      (!at->file || strlen(at->file) <= ELF_MAX_TEXT));
}

/* The cache may forget a rule, but must not give another. */
static void check_rows(void *calls, size_t index, const struct unwind_row *rows, size_t count)
{
    g_assert_cmpuint(index, ==, (*(size_t *)calls)++);
    static struct unwind_rule rules[UNWIND_RULES];
    struct unwind_line lines[SLOTS] = {0};
    uint64_t page = frame_in_file(1, 0);
    struct rule_cache *cache = rule_cache_new(lines, SLOTS, rules);
    g_assert_nonnull(rule_cache_learn(cache, page, rows, count));
    for (const struct unwind_row *row = rows; row < rows + count; row++) {
        const struct unwind_rule *found = rule_cache_find(cache, page + row->start);
        g_assert_true(!found || memcmp(found, &row->rule, sizeof(*found)) == 0);
    }
    rule_cache_free(cache);
}

void target_run(struct bytes input)
{
    struct elf_description description;
    if (elf_decode_description(input.data, input.size, &description)) {
        g_free(build_id_text(&description.build_id));
        g_free(build_id_text(&description.alt_build_id));
        g_free(python_build_remark(description.python));
        g_assert_cmpuint(strlen(description.alt_link), <, sizeof(description.alt_link));
    }

    size_t pages = 0;
    size_t decoded = elf_decode_rules(input.data, input.size, 0, OFFSETS, check_rows, &pages);
    g_assert_cmpuint(decoded, ==, pages);

    size_t calls = 0;
    size_t answered =
        elf_decode_names(input.data, input.size, offsets, 0, OFFSETS, check_name, &calls);
    g_assert_cmpuint(answered, ==, calls);
}

void target_make_seeds(void)
{
    const struct elf_description description = {.build_id = {2, {0xab, 0xcd}},
                                                .python = {PYTHON_ORDINARY, 0x030b02f0},
                                                .debug_link = "app.debug",
                                                .alt_link = "../alt.debug"};
    seed_add(NULL, 0, &description, sizeof(description));

    struct unwind_row rows[40];
    for (int i = 0; i < (int)G_N_ELEMENTS(rows); i++)
        rows[i] = (struct unwind_row){i * i / 2 + i, unwind_rule_from_sp(8 * i)};
    seed_add(NULL, 0, rows, sizeof(rows[0]));
    seed_add(NULL, 0, rows, sizeof(rows));

    g_autoptr(GByteArray) reply = g_byte_array_new();
    const struct source_frame frames[] = {{"outer", "a.c", 7}, {"inner", NULL, 0}};
    for (int i = 0; i < OFFSETS; i++) {
        elf_encode_name(reply, &(struct elf_name){offsets[i], frames, (i + 1) % 3});
        seed_add(NULL, 0, reply->data, reply->len);
    }
}
