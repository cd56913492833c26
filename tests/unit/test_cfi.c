#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/elf_image.h"
#include "single_step.h"
#include "unwind/code_rules.h"
#include "unwind_subject.h"

#define LIBRARIES "/usr/lib/x86_64-linux-gnu/"

static const char *const register_names[] = {"rax", "rdx", "rcx", "rbx", "rsi", "rdi",
                                             "rbp", "rsp", "r8",  "r9",  "r10", "r11",
                                             "r12", "r13", "r14", "r15"};

/* A row of readelf's table, in its notation. */
struct reference {
    uint64_t function, start, end;
    char cfa[32];
    char value[UNWIND_VALUES][32];
};

static void parse_row(char **columns, char **cells, struct reference *row)
{
    static const char *const names[] = {"ra", "rbp", "rbx"};
    row->start = g_ascii_strtoull(cells[0], NULL, 16);
    g_strlcpy(row->cfa, cells[1], sizeof(row->cfa));
    for (int value = 0; value < UNWIND_VALUES; value++) {
        g_strlcpy(row->value[value], "u", sizeof(row->value[value]));
        for (int i = 0; columns[i] && cells[i]; i++)
            if (g_str_equal(columns[i], names[value]))
                g_strlcpy(row->value[value], cells[i], sizeof(row->value[value]));
    }
}

/* Leaves out the names that readelf adds in brackets. */
static char **words_of(const char *line)
{
    char **words = g_strsplit(line, " ", -1);
    char **kept = words;
    for (char **word = words; *word; word++)
        if (**word && **word != '(')
            *kept++ = *word;
        else
            g_free(*word);
    *kept = NULL;
    return words;
}

static GArray *readelf_rows(const char *path)
{
    g_auto(GStrv) lines = output_lines("readelf -wN --debug-dump=frames-interp '%s'", path);
    g_auto(GStrv) columns = NULL;
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(struct reference));
    struct reference row = {0};
    for (char **line = lines; *line; line++) {
        char *range = strstr(*line, " pc=");
        if (range) {
            row.function = g_ascii_strtoull(range + 4, &range, 16);
            row.end = g_ascii_strtoull(range + 2, NULL, 16);
        } else if (!**line) {
            row.function = 0;
        } else if (strstr(*line, " LOC ")) {
            g_strfreev(columns);
            columns = words_of(*line);
        } else if (row.function && columns) {
            g_auto(GStrv) cells = words_of(*line);
            parse_row(columns, cells, &row);
            struct reference *last =
                rows->len ? &g_array_index(rows, struct reference, rows->len - 1) : NULL;
            if (last && last->function == row.function)
                last->end = row.start;
            g_array_append_val(rows, row);
        }
    }
    return rows;
}

static bool cfa_agrees(struct unwind_rule rule, const struct reference *row)
{
    char text[32];
    snprintf(text, sizeof(text), "%s%+d", register_names[rule.cfa_register], rule.cfa_offset);
    return rule.kind == UNWIND_DIRECT && g_str_equal(text, row->cfa);
}

static bool value_agrees(struct unwind_rule rule, const struct reference *row, int value)
{
    if (g_str_equal(row->value[value], "exp"))
        return true;
    char text[32] = "u";
    if (rule.place[value] == UNWIND_AT_CFA)
        snprintf(text, sizeof(text), "c%+d", rule.offset[value]);
    else if (rule.place[value] == UNWIND_IN_REGISTER)
        snprintf(text, sizeof(text), "r%d", rule.offset[value]);
    else if (rule.place[value] != UNWIND_SAME)
        return false;
    return g_str_equal(text, row->value[value]);
}

static bool agrees(struct unwind_rule rule, const struct reference *row)
{
    if (g_str_equal(row->value[UNWIND_RETURN], "u"))
        return rule.kind == UNWIND_OUTERMOST;
    /* readelf does not evaluate expressions. Single-stepping tests them. */
    if (g_str_equal(row->cfa, "exp"))
        return rule.kind != UNWIND_NO_RULES;
    return cfa_agrees(rule, row) && value_agrees(rule, row, UNWIND_RETURN) &&
           value_agrees(rule, row, UNWIND_FP) && value_agrees(rule, row, UNWIND_SPARE);
}

static void assert_like_readelf(struct unwind_subject *file, const char *path)
{
    g_autoptr(GArray) rows = readelf_rows(path);
    assert_true(rows->len > 1000);
    int unsupported = 0;
    for (guint i = 0; i < rows->len; i++) {
        const struct reference *row = &g_array_index(rows, struct reference, i);
        if (row->start >= row->end)
            continue;
        struct unwind_rule rule = unwind_subject_rule(file, row->start);
        if (rule.kind == UNWIND_UNSUPPORTED)
            unsupported++;
        else if (!agrees(rule, row) || !agrees(unwind_subject_rule(file, row->end - 1), row))
            fail_msg("%s differs at %#lx", path, row->start);
        uint64_t start = 0;
        assert_true(cfi_function_start(file->cfi, row->end - 1, &start));
        assert_int_equal(start, row->function);
    }
    assert_in_range(unsupported, 0, 12); /* longjmp, setcontext and their like */
}

static void rules_agree_with_readelf(void **state)
{
    (void)state;
    g_autofree char *without_index = unwind_fixture("journey_static");
    const char *paths[] = {LIBRARIES "libc.so.6", LIBRARIES "libdw.so.1", without_index};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        g_autoptr(UnwindSubject) file = unwind_subject_open(paths[i]);
        assert_like_readelf(file, paths[i]);
    }
}

static void section_headers_are_not_needed(void **state)
{
    (void)state;
    size_t size;
    Elf64_Ehdr *header = (Elf64_Ehdr *)unwind_subject_contents(LIBRARIES "libelf.so.1", &size);
    header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
    g_autoptr(UnwindSubject) file = unwind_subject_new(g_bytes_new_take(header, size));
    assert_like_readelf(file, LIBRARIES "libelf.so.1");
}

static void debug_file_supplies_rules(void **state)
{
    (void)state;
    g_autofree char *stripped_path = unwind_fixture("split");
    g_autofree char *debug_path = unwind_fixture("split.debug");
    g_autoptr(UnwindSubject) stripped = unwind_subject_open(stripped_path);
    g_autoptr(UnwindSubject) debug = unwind_subject_open(debug_path);
    g_autofree char *whole_path = unwind_fixture("journey_debug_frame");
    g_autoptr(GArray) rows = readelf_rows(whole_path);
    const struct reference *last = &g_array_index(rows, struct reference, rows->len - 1);
    uint64_t start = 0;
    assert_false(cfi_function_start(stripped->cfi, last->start, &start));

    struct cfi *cfi = cfi_new(stripped->elf, debug->elf, NULL);
    g_autoptr(GArray) found = rule_rows_new();
    cfi_rows(cfi, last->start, 1, found);
    assert_true(agrees(g_array_index(found, struct unwind_row, 0).rule, last));
    assert_true(cfi_function_start(cfi, last->start, &start));
    assert_int_equal(start, last->function);
    cfi_free(cfi);
}

static struct unwind_subject *open_without_cfi(const char *path)
{
    size_t size;
    char *image = unwind_subject_contents(path, &size);
    const Elf64_Ehdr *header = (Elf64_Ehdr *)image;
    Elf64_Phdr *segments = (Elf64_Phdr *)(image + header->e_phoff);
    for (int i = 0; i < header->e_phnum; i++)
        if (segments[i].p_type == PT_GNU_EH_FRAME)
            segments[i].p_type = PT_NULL;
    for (char *name; (name = memmem(image, size, ".eh_frame", 9));)
        *name = '_';
    return unwind_subject_new(g_bytes_new_take(image, size));
}

/* A value may be in its register and its slot at once, so only two slots can contradict. */
static bool contradicts(struct unwind_rule rule, const struct reference *row)
{
    if (rule.kind == UNWIND_OUTERMOST)
        return !agrees(rule, row);
    for (int value = 0; value < UNWIND_VALUES; value++)
        if (rule.place[value] == UNWIND_AT_CFA && row->value[value][0] == 'c' &&
            !value_agrees(rule, row, value))
            return true;
    return rule.kind == UNWIND_DIRECT &&
           g_str_has_prefix(row->cfa, register_names[rule.cfa_register]) && !cfa_agrees(rule, row);
}

static void instructions_alone_give_the_compilers_rules(void **state)
{
    (void)state;
    const char *paths[] = {LIBRARIES "libdw.so.1", LIBRARIES "libm.so.6",
                           LIBRARIES "libstdc++.so.6"};
    for (size_t p = 0; p < G_N_ELEMENTS(paths); p++) {
        g_autoptr(UnwindSubject) file = open_without_cfi(paths[p]);
        g_autoptr(GArray) rows = readelf_rows(paths[p]);
        guint proven = 0;
        for (guint i = 0; i < rows->len; i++) {
            const struct reference *row = &g_array_index(rows, struct reference, i);
            uint64_t start;
            assert_false(cfi_function_start(file->cfi, row->start, &start));
            struct unwind_rule rule = unwind_subject_rule(file, row->start);
            if (contradicts(rule, row))
                fail_msg("%s differs at %#lx", paths[p], row->start);
            proven += rule.kind == UNWIND_DIRECT;
        }
        assert_in_range(proven, rows->len * 90 / 100, rows->len);
    }
}

static void any_bytes_give_ordered_rows(void **state)
{
    (void)state;
    /* Pushes, pops, returns, short jumps and the makings of frames, among random bytes. */
    static const uint8_t likely[] = {0x55, 0x5d, 0x53, 0x5b, 0xc3, 0xc9, 0x74, 0xeb, 0x48,
                                     0x89, 0xe5, 0x83, 0xec, 0x90, 0x31, 0xed, 0xfe, 0x00};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 1000; round++) {
        size_t size = g_rand_int_range(random, 1, 400);
        g_autofree uint8_t *bytes = g_malloc(size);
        for (size_t i = 0; i < size; i++) {
            uint32_t pick = g_rand_int(random);
            bytes[i] = pick % 4 ? likely[pick / 4 % sizeof(likely)] : pick >> 8;
        }
        g_autoptr(GArray) rows = rule_rows_new();
        code_rules(&(struct bare_code){.bytes = {bytes, size},
                                       .start = 4096,
                                       .program_entry = 4096 + round % 64,
                                       .is_one_function = round % 2,
                                       .new_stack_is_outermost = round % 3 == 0,
                                       .unproven = UNWIND_NO_RULES},
                   rows);
        const struct unwind_row *row = &g_array_index(rows, struct unwind_row, 0);
        assert_int_equal(row->start, 0);
        for (guint i = 1; i < rows->len; i++)
            assert_in_range(row[i].start, row[i - 1].start + 1, size - 1);
    }
}

/* max_cut allows for the instructions whose caller no rule can tell. */
static void assert_steps(const char *fixture, bool from_mark, unsigned long max_cut)
{
    g_autofree char *path = unwind_fixture(fixture);
    g_autoptr(GString) places = g_string_new(NULL);
    struct step_counts counts =
        single_step((char *[]){path, from_mark ? "mark" : NULL, NULL}, from_mark, places);
    if (counts.wrong || counts.cut > max_cut || counts.whole < 1000)
        fail_msg("%lu whole, %lu cut, %lu wrong\n%s", counts.whole, counts.cut, counts.wrong,
                 places->str);
}

/* Three instructions follow clone in parent and child alike; three realign the stack. */
static void every_instruction_of_a_program_unwinds(void **state)
{
    (void)state;
    assert_steps("journey_lazy", false, 6);
    assert_steps("journey_static", false, 6);
    assert_steps("journey_lld", true, 6);
    assert_steps("journey_ibt", true, 6);
    assert_steps("journey_debug_frame", true, 6);
}

static void code_without_cfi_unwinds(void **state)
{
    (void)state;
    assert_steps("bignum", true, 0);
    assert_steps("journey_musl", true, 6);
    assert_steps("journey_musl_static", false, 150); /* all of the realigned function */
}

static void bytes_outside_code_have_no_rules(void **state)
{
    (void)state;
    g_autoptr(UnwindSubject) file = unwind_subject_open(LIBRARIES "libelf.so.1");
    const uint64_t addresses[] = {0, 1UL << 40, UINT64_MAX};
    struct unwind_rule none = rule_of_kind(UNWIND_NO_RULES);
    for (size_t i = 0; i < G_N_ELEMENTS(addresses); i++) {
        struct unwind_rule rule = unwind_subject_rule(file, addresses[i]);
        assert_memory_equal(&rule, &none, sizeof(rule));
        uint64_t start;
        assert_false(cfi_function_start(file->cfi, addresses[i], &start));
    }
}

static void other_architectures_are_not_guessed_at(void **state)
{
    (void)state;
    size_t size;
    Elf64_Ehdr *header = (Elf64_Ehdr *)unwind_subject_contents(LIBRARIES "libelf.so.1", &size);
    header->e_machine = EM_RISCV;
    g_autoptr(UnwindSubject) file = unwind_subject_new(g_bytes_new_take(header, size));
    GElf_Shdr text;
    assert_non_null(elf_image_section(file->elf, ".text", &text));
    assert_int_equal(unwind_subject_rule(file, text.sh_addr).kind, UNWIND_UNSUPPORTED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_agree_with_readelf),
        cmocka_unit_test(section_headers_are_not_needed),
        cmocka_unit_test(debug_file_supplies_rules),
        cmocka_unit_test(instructions_alone_give_the_compilers_rules),
        cmocka_unit_test(any_bytes_give_ordered_rows),
        cmocka_unit_test(every_instruction_of_a_program_unwinds),
        cmocka_unit_test(code_without_cfi_unwinds),
        cmocka_unit_test(bytes_outside_code_have_no_rules),
        cmocka_unit_test(other_architectures_are_not_guessed_at),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
