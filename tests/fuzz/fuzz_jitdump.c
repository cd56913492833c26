/* A jitdump that grows and is then cut short. */
#include "../unit/made_jitdump.h"
#include "base/fd.h"
#include "jit/jitdump.h"
#include "target.h"

enum {
    STEPS = 4,
    WORK = 4 << 20,
    LOOKUPS_A_STEP = 4,
};

struct plan {
    uint16_t addresses[LOOKUPS_A_STEP];
    uint8_t memory_shift, work_shift, copies, step_ns;
};

static void look_up(const struct plan *plan, struct jitdump *dump, uint64_t ns)
{
    jitdump_refresh(dump);
    for (int i = 0; i < LOOKUPS_A_STEP; i++) {
        struct jit_budget budget = {WORK >> plan->work_shift % 16, true,
                                    256 << plan->memory_shift % 12};
        const char *name = jitdump_find(dump, plan->addresses[i], ns, &budget);
        g_assert_true(!name || (*name && strlen(name) <= JIT_NAME_MAX));
        g_assert_cmpuint(jitdump_bytes(dump), <=, budget.memory + 2 * (uint64_t)JIT_HEAD_MAX);
    }
}

void target_run(struct bytes input)
{
    struct plan plan;
    if (!take_plan(&input, &plan, sizeof(plan)))
        return;
    auto_fd int fd = memory_file_of((struct bytes){0});
    struct jitdump *dump = jitdump_new(dup(fd));
    for (size_t step = 1, size = 0; step <= STEPS; step++) {
        size_t grown = input.size * step / STEPS;
        append_to(fd, (struct bytes){input.data + size, grown - size});
        size = grown;
        look_up(&plan, dump, step * plan.step_ns);
    }
    /* More than one read takes. */
    for (int copy = 0; copy < plan.copies % 16; copy++)
        append_to(fd, bytes_from(input, JITDUMP_HEADER_BYTES));
    look_up(&plan, dump, UINT64_MAX);
    g_assert_cmpint(ftruncate(fd, (off_t)input.size / 2), ==, 0);
    look_up(&plan, dump, UINT64_MAX);
    jitdump_free(dump);
}

void target_make_seeds(void)
{
    for (int seed = 0; seed < 12; seed++) {
        g_autoptr(GString) bytes = new_dump(0);
        add_words(bytes, (uint64_t[]){UINT64_C(24) << 32 | DEBUG_INFO, 10, 0}, 3);
        for (uint64_t i = 1; i <= 1U << seed / 2; i++) {
            add_load(bytes, 10 * i, 0x100 * i, 0x10, "loaded");
            add_move(bytes, 10 * i + 5, 0x100 * i, 0x88 * i, 0x10);
        }
        const struct plan plan = {{0x100, 0x88, 0x115, 0x400}, 11 - seed, 0, seed, 10};
        seed_add(&plan, sizeof(plan), bytes->str, bytes->len);
    }
}
