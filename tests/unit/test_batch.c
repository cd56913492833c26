#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "capture/batch.h"

#define TEST(name) static void name(G_GNUC_UNUSED void **state)

static void add(struct batch *batch, uint64_t time_ns, uint32_t cpu, enum record_kind kind)
{
    struct record_header header = {time_ns, cpu, kind};
    batch_add(batch, &header, sizeof(header), NULL);
}

/* Returns the rest. */
static struct batch *assert_split(struct batch *batch, uint64_t until_ns, unsigned records)
{
    struct batch *later = batch_split(batch, until_ns);
    assert_int_equal(batch->entries->len, records);
    assert_in_range(batch->bytes->len, 0, 4 * sizeof(struct record_header) * records);
    batch_free(batch);
    return later;
}

TEST(a_copy_stays_with_its_sample)
{
    struct batch *batch = batch_new();
    add(batch, 10, 0, RECORD_REGISTERS);
    add(batch, 10, 1, RECORD_REGISTERS);
    add(batch, 10, 0, RECORD_STACK_PAGE);
    add(batch, 10, 1, RECORD_SAMPLE);
    batch = assert_split(batch, 20, 2);
    add(batch, 10, 0, RECORD_SAMPLE);
    batch_free(assert_split(batch, 30, 3));
}

TEST(a_copy_whose_sample_was_lost_is_let_go)
{
    struct batch *batch = batch_new();
    add(batch, 10, 0, RECORD_REGISTERS);
    batch_free(assert_split(assert_split(batch, 20, 0), NS_PER_S, 1));
}

TEST(each_part_of_a_long_backlog_holds_only_its_own_records)
{
    struct batch *batch = batch_new();
    for (uint64_t second = 0; second < 100; second++)
        add(batch, second * NS_PER_S, 0, RECORD_SAMPLE);
    for (uint64_t second = 0; second < 100; second++)
        batch = assert_split(batch, second * NS_PER_S, 1);
    batch_free(batch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_stays_with_its_sample),
        cmocka_unit_test(a_copy_whose_sample_was_lost_is_let_go),
        cmocka_unit_test(each_part_of_a_long_backlog_holds_only_its_own_records),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
