#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "symbols/demangle.h"
#include "symbols/elf_protocol.h"

static const uint64_t offsets[] = {0x1010, 0x2000};

static void describe(void *text, size_t index, const struct elf_name *name)
{
    assert_true(name->function_offset <= offsets[index]);
    g_string_append_printf(text, "[%zx", (size_t)name->function_offset);
    for (const struct source_frame *at = name->frames; at < name->frames + name->frame_count; at++)
        g_string_append_printf(text, " %s,%s,%u", at->function, at->file ? at->file : "?",
                               at->line);
    g_string_append_c(text, ']');
}

static void tell_page(void *text, size_t index, const struct unwind_row *rows, size_t count)
{
    g_string_append_printf(text, "[%zu:", index);
    for (size_t i = 0; i < count; i++)
        g_string_append_printf(text, " %u", rows[i].start);
    g_string_append_c(text, ']');
}

static GByteArray *two_names(const char *function)
{
    const struct source_frame frames[] = {{function, "a.c", 7}, {"inner", NULL, 0}};
    GByteArray *reply = g_byte_array_new();
    elf_encode_name(reply, &(struct elf_name){0x1000, frames, 2});
    elf_encode_name(reply, &(struct elf_name){0x2000, NULL, 0});
    return reply;
}

static void names_arrive_as_sent(void **state)
{
    (void)state;
    g_autoptr(GByteArray) reply = two_names("outer");
    g_autoptr(GString) text = g_string_new(NULL);
    assert_int_equal(elf_decode_names(reply->data, reply->len, offsets, 0, 1, describe, text), 0);
    assert_int_equal(elf_decode_names(reply->data, reply->len, offsets, 0, 2, describe, text), 2);
    assert_string_equal(text->str, "[1000 outer,a.c,7 inner,?,0][2000]");
}

static void a_long_name_is_cut_between_characters(void **state)
{
    (void)state;
    g_autoptr(GString) name = g_string_new(NULL);
    while (name->len <= ELF_MAX_TEXT)
        g_string_append(name, "é");
    g_autoptr(GByteArray) reply = two_names(name->str);
    g_autoptr(GString) text = g_string_new(NULL);
    assert_int_equal(elf_decode_names(reply->data, reply->len, offsets, 0, 2, describe, text), 2);
    assert_true(g_utf8_validate(text->str, -1, NULL));
    assert_non_null(strstr(text->str, "é...,a.c,7"));
}

static void damaged_names_are_given_out_whole_or_not_at_all(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GByteArray) reply = two_names("outer");
    for (int i = 0; i < 20000; i++) {
        int32_t size = g_rand_int_range(random, 1, (int32_t)reply->len + 1);
        g_autofree uint8_t *bytes = g_memdup2(reply->data, size);
        bytes[g_rand_int_range(random, 0, size)] = g_rand_int(random);
        g_autoptr(GString) text = g_string_new(NULL);
        size_t count = elf_decode_names(bytes, size, offsets, 0, 2, describe, text);
        assert_int_equal(count > 0, text->len > 0);
    }
}

static void rows_are_checked(void **state)
{
    (void)state;
    const struct unwind_rule good = {.kind = UNWIND_DIRECT, .cfa_register = ARCH_SP};
    const struct unwind_row seconds[] = {
        {8, good},
        {0, good},
        {UNWIND_PAGE_BYTES, good},
        {8, {.kind = UNWIND_UNLEARNED}},
        {8, {.kind = UNWIND_UNSUPPORTED + 1}},
        {8, {.kind = UNWIND_DIRECT, .cfa_register = ARCH_REGISTERS}},
        {8, {.kind = UNWIND_DIRECT, .place = {UNWIND_LOST + 1}}},
        {8, {.kind = UNWIND_DIRECT, .place = {UNWIND_IN_REGISTER}, .offset = {-1}}},
    };
    g_autoptr(GString) told = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(seconds); i++) {
        const struct unwind_row pair[] = {{0, good}, seconds[i]};
        const uint8_t *reply = (const uint8_t *)pair;
        assert_int_equal(elf_decode_rules(reply, sizeof(pair), 5, 2, tell_page, told),
                         i < 2 ? i + 1 : 0);
        assert_int_equal(elf_decode_rules(reply, sizeof(pair), 0, 1, tell_page, told), i == 0);
        assert_false(elf_decode_rules(reply, sizeof(pair) - 1, 0, 2, tell_page, told));
    }
    assert_false(
        elf_decode_rules((const uint8_t *)seconds, sizeof(*seconds), 0, 2, tell_page, told));
    assert_string_equal(told->str, "[5: 0 8][0: 0 8][5: 0][6: 0]");
}

static void descriptions_are_checked(void **state)
{
    (void)state;
    struct elf_description given[5] = {{.debug_link = "a.debug"},
                                       {.debug_link = "../a.debug"},
                                       {.build_id.size = ELF_MAX_BUILD_ID + 1},
                                       {.alt_build_id.size = ELF_MAX_BUILD_ID + 1}};
    memset(given[4].alt_link, 'a', sizeof(given[4].alt_link));
    struct elf_description taken;
    for (size_t i = 0; i < G_N_ELEMENTS(given); i++)
        assert_int_equal(elf_decode_description((uint8_t *)&given[i], sizeof(taken), &taken), !i);
    assert_string_equal(taken.debug_link, "a.debug");
}

static void symbols_are_demangled(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"parse.cold", "parse.cold"},
        {"_Znonsense", "_Znonsense"},
        {"_ZNK4shop4Cart5totalEi", "shop::Cart::total"},
        {"_ZN4shop4Cart3addEi.cold", "shop::Cart::add"},
        {"_Z3maxIiET_S0_S0_@V1", "max<int>"},
        {"_ZN4shop4cart5total17h0123456789abcdefE", "shop::cart::total"},
        {"_ZN4shop4cart5total17h0123456789abcdefE.llvm.123", "shop::cart::total"},
        {"_ZN4shop3run28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE",
         "shop::run::{{closure}}"},
        {"_RNvNtCs1234_4shop4cart5total", "shop::cart::total"},
        {"_RNvNtCs1234_4shop4cart5total.llvm.123", "shop::cart::total"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) text = g_string_new(NULL);
        demangle_append(text, cases[i][0]);
        assert_string_equal(text->str, cases[i][1]);
    }
}

static void a_symbol_that_doubles_at_each_step_is_cut(void **state)
{
    (void)state;
    g_autoptr(GString) symbol = g_string_new("_Z1fI1pIiiE");
    for (const char *previous = "123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *previous; previous++)
        g_string_append_printf(symbol, "S0_IS%c_S%c_E", *previous, *previous);
    g_autoptr(GString) text = g_string_new(NULL);
    demangle_append(text, g_string_append(symbol, "Evv")->str);
    assert_true(g_str_has_prefix(text->str, "f<p<int, int>, p<p<int, int>, p<int, int> >"));
    assert_in_range(text->len, ELF_MAX_TEXT, 2 * ELF_MAX_TEXT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_arrive_as_sent),
        cmocka_unit_test(a_long_name_is_cut_between_characters),
        cmocka_unit_test(damaged_names_are_given_out_whole_or_not_at_all),
        cmocka_unit_test(rows_are_checked),
        cmocka_unit_test(descriptions_are_checked),
        cmocka_unit_test(symbols_are_demangled),
        cmocka_unit_test(a_symbol_that_doubles_at_each_step_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
