/* Chains that a live interpreter shows only by chance, laid out by hand as Python 3.13 has them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "arch.h"
#include "resolve/python_codes.h"
#include "resolve/python_sleeper.h"

enum object {
    CONTROL_BLOCK,
    THREAD,
    INNER,
    OUTER,
    ENTRY,
    CODE,
    TYPE,
    NAME,
    LINES,
    OBJECTS
};

struct memory {
    _Alignas(8) char objects[OBJECTS][2048];
};

static const struct python_layout *const layout = &python_layouts[13 - PYTHON_FIRST_MINOR];

/* From line 7: two instructions there, one 100 lines on, one with no line, and one a line back. */
static const char line_table[] = "\x81\x00\xe8\x48\x03\xf8\xe8\x03";

static uint64_t at(const struct memory *memory, enum object object)
{
    return (uintptr_t)memory->objects[object];
}

static void put(struct memory *memory, enum object object, size_t offset, uint64_t value)
{
    memcpy(&memory->objects[object][offset], &value, sizeof(value));
}

static void put_frame(struct memory *memory, enum object frame, uint64_t instruction)
{
    put(memory, frame, layout->frame_code, at(memory, CODE));
    put(memory, frame, layout->frame_previous, at(memory, frame + 1));
    put(memory, frame, layout->frame_instruction,
        at(memory, CODE) + layout->code_instructions + instruction * PYTHON_INSTRUCTION_BYTES);
}

static void lay_out(struct memory *memory)
{
    *memory = (struct memory){0};
    put(memory, CONTROL_BLOCK, ARCH_GLIBC_KEYS + sizeof(uint64_t), at(memory, THREAD));
    put(memory, THREAD, layout->thread_id, at(memory, CONTROL_BLOCK));
    put(memory, THREAD, layout->thread_frame, at(memory, INNER));
    put_frame(memory, INNER, 1);
    put_frame(memory, OUTER, 2);
    put(memory, ENTRY, layout->frame_owner, PYTHON_OWNER_C_STACK);
    put(memory, CODE, PYTHON_OBJECT_TYPE, at(memory, TYPE));
    put(memory, CODE, PYTHON_OBJECT_LENGTH, 5);
    put(memory, CODE, layout->code_first_line, 7);
    put(memory, CODE, layout->code_name, at(memory, NAME));
    put(memory, CODE, layout->code_lines, at(memory, LINES));
    put(memory, TYPE, PYTHON_TYPE_BASIC_SIZE, layout->code_instructions);
    put(memory, NAME, PYTHON_OBJECT_LENGTH, 2);
    put(memory, NAME, PYTHON_STRING_STATE, PYTHON_STRING_COMPACT | 2 << PYTHON_STRING_WIDTH_SHIFT);
    put(memory, NAME, layout->compact_data, 0xd80003bb); /* lambda, and a lone surrogate */
    put(memory, LINES, PYTHON_OBJECT_LENGTH, sizeof(line_table) - 1);
    memcpy(&memory->objects[LINES][PYTHON_BYTES_DATA], line_table, sizeof(line_table));
}

static struct python_stack *walk(const struct memory *memory, GPtrArray *codes)
{
    return python_sleeper_read(getpid(), at(memory, CONTROL_BLOCK), 1, codes);
}

static void a_whole_chain_has_names_and_lines(void **state G_GNUC_UNUSED)
{
    struct memory memory;
    lay_out(&memory);
    g_autoptr(GPtrArray) codes = g_ptr_array_new_with_free_func(g_free);
    g_autofree struct python_stack *stack = walk(&memory, codes);
    assert_non_null(stack);
    const struct python_code_record *code = codes->pdata[0];
    const __u64 words[] = {at(&memory, ENTRY), code->id | 2, code->id | 3};
    assert_int_equal(stack->count, G_N_ELEMENTS(words));
    assert_memory_equal(stack->words, words, sizeof(words));

    g_autofree char *name = python_code_name(code);
    assert_string_equal(name, "\u03bb\ufffd");
    assert_null(python_code_file(code));
    const uint32_t lines[] = {7, 7, 7, 107, 0, 106, 0};
    for (uint32_t place = 0; place < G_N_ELEMENTS(lines); place++)
        assert_int_equal(python_code_line(code, place), lines[place]);
}

static void any_of_the_first_keys_leads_to_the_thread(void **state G_GNUC_UNUSED)
{
    struct memory memory;
    g_autoptr(GPtrArray) codes = g_ptr_array_new_with_free_func(g_free);
    for (size_t key = 0; key <= 32; key++) {
        lay_out(&memory);
        size_t first_value = ARCH_GLIBC_KEYS + sizeof(uint64_t);
        put(&memory, CONTROL_BLOCK, first_value, 0);
        put(&memory, CONTROL_BLOCK, first_value + key * 2 * sizeof(uint64_t), at(&memory, THREAD));
        g_autofree struct python_stack *stack = walk(&memory, codes);
        assert_int_equal(stack != NULL, key < 32);
    }
}

static void a_broken_chain_gives_no_frames(void **state G_GNUC_UNUSED)
{
    struct memory memory;
    const struct {
        enum object object;
        size_t offset;
        uint64_t value;
    } breaks[] = {
        {OUTER, layout->frame_previous, 0},
        {OUTER, layout->frame_previous, at(&memory, INNER)},
        {OUTER, layout->frame_code, at(&memory, NAME)},
        {OUTER, layout->frame_instruction, at(&memory, TYPE)},
        {TYPE, PYTHON_TYPE_BASIC_SIZE, layout->code_instructions + 8},
        {THREAD, layout->thread_id, at(&memory, THREAD)},
    };
    g_autoptr(GPtrArray) codes = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < G_N_ELEMENTS(breaks); i++) {
        lay_out(&memory);
        put(&memory, breaks[i].object, breaks[i].offset, breaks[i].value);
        assert_null(walk(&memory, codes));
    }
}

static void any_bytes_give_valid_text(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GPtrArray) codes = g_ptr_array_new_with_free_func(g_free);
    for (int round = 0; round < 1000; round++) {
        struct memory memory;
        lay_out(&memory);
        for (int i = 0; i < 40; i++)
            memory.objects[NAME + i % 2][g_rand_int_range(random, 0, 80)] =
                (char)g_rand_int(random);
        g_free(walk(&memory, codes));
    }
    assert_int_equal(codes->len, 1000);
    for (unsigned i = 0; i < codes->len; i++) {
        g_autofree char *name = python_code_name(codes->pdata[i]);
        assert_true(!name || g_utf8_validate(name, -1, NULL));
        assert_int_equal(python_code_line(codes->pdata[i], PYTHON_PLACE_TOO_FAR), 0);
        python_code_line(codes->pdata[i], i);
    }
}

static void code_in_use_outlasts_churn(void **state G_GNUC_UNUSED)
{
    g_autofree struct python_sent *sent = g_new0(struct python_sent, 1);
    struct python_codes *codes = python_codes_new(sent, 20000);
    struct python_code_record record = {.data_bytes = 1000};
    sent->sets[0][0] = 1;
    for (uint64_t number = 1; number <= 100; number++) {
        record.id = python_code_id(number << 32);
        python_codes_add(codes, &record);
        assert_non_null(python_codes_find(codes, python_code_id(UINT64_C(1) << 32)));
    }
    assert_null(python_codes_find(codes, python_code_id(UINT64_C(75) << 32)));
    assert_non_null(python_codes_find(codes, python_code_id(UINT64_C(95) << 32)));
    assert_int_equal(sent->sets[0][0], 0);
    python_codes_free(codes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_whole_chain_has_names_and_lines),
        cmocka_unit_test(any_of_the_first_keys_leads_to_the_thread),
        cmocka_unit_test(a_broken_chain_gives_no_frames),
        cmocka_unit_test(any_bytes_give_valid_text),
        cmocka_unit_test(code_in_use_outlasts_churn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
