#include <unistd.h>

#include "analysis/stack_time.h"
#include "block_choice.h"
#include "scene.h"

#define TEST(name) static void name(G_GNUC_UNUSED void **state)
#define MS(ms) ((uint64_t)(ms)*NS_PER_MS)

static void sum_by_state(void *sums, const struct stack_time *time)
{
    ((uint64_t *)sums)[time->state] += time->ns;
}

/* Each millisecond is in one state, and half of the blocks are written, exactly or as samples. */
static void record_randomly(struct scene *scene, GRand *random, uint64_t *truth)
{
    uint32_t thread = scene_process(scene, 7, "api", NULL), stack = scene_stack(scene, "main");
    for (int second = 10; second < 13; second++) {
        struct rec_activity activity = {
            .thread = thread, .start_ns = SECONDS(second), .end_ns = SECONDS(second + 1)};
        for (uint64_t from_ns = activity.start_ns, ns = 0; from_ns < activity.end_ns;
             from_ns += ns) {
            ns = MS(g_rand_int_range(random, 1, 300));
            ns = MIN(ns, activity.end_ns - from_ns);
            enum rec_state now = g_rand_int_range(random, REC_RUNNING, REC_EXITED);
            truth[now] += ns;
            *(now == REC_RUNNING   ? &activity.run_ns
              : now == REC_WAITING ? &activity.wait_ns
                                   : &activity.blocked_ns) += ns;
            activity.uninterruptible_ns += now == REC_UNINTERRUPTIBLE ? ns : 0;
            if (now >= REC_SLEEPING && g_rand_boolean(random))
                rec_writer_block(
                    scene->writer,
                    &(struct rec_block){.thread = thread,
                                        .stack = stack,
                                        .uninterruptible = now == REC_UNINTERRUPTIBLE,
                                        .start_ns = from_ns,
                                        .from_ns = from_ns,
                                        .end_ns = from_ns + ns,
                                        .weight_ns = g_rand_boolean(random) ? 3 * ns : 0});
        }
        rec_writer_activity(scene->writer, &activity);
    }
}

TEST(adjacent_ranges_add_up_to_the_truth)
{
    for (uint32_t seed = 0; seed < 200; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct scene scene = scene_begin("a.rec", 10, 49);
        uint64_t truth[REC_EXITED] = {0}, sums[REC_EXITED] = {0};
        record_randomly(&scene, random, truth);
        int fd = dup(scene.fd);
        scene_end(&scene, 13);
        g_autoptr(recording_t) recording = recording_open(fd, "a.rec", NULL);
        struct view view = {recording, .until_ns = SECONDS(9.5)};
        while (view.until_ns < SECONDS(13)) {
            view.since_ns = view.until_ns;
            view.until_ns += g_rand_int_range(random, 1, 1500000000);
            view_visit_stack_times(&view, STACKS_WALL, sum_by_state, sums);
        }
        for (enum rec_state each = REC_WAITING; each < REC_EXITED; each++)
            assert_in_range(sums[each] + 20, truth[each], truth[each] + 40);
        close(fd);
    }
}

struct split {
    uint64_t with_stack_ns, without_ns;
};

static void sum_by_stack(void *context, const struct stack_time *time)
{
    struct split *split = context;
    *(time->stack ? &split->with_stack_ns : &split->without_ns) += time->ns;
}

/* A thread takes brief naps, chosen as the kernel does, and then has a block with no record. */
static struct split split_naps(GRand *random, uint64_t naps_ns, uint64_t unrecorded_ns)
{
    struct scene scene = scene_begin("a.rec", 10, 49);
    uint32_t thread = scene_process(&scene, 7, "api", NULL), stack = scene_stack(&scene, "nap");
    struct block_budget budget = {0};
    __u64 usual_ns = 0;
    uint64_t now_ns = SECONDS(10) + g_rand_int_range(random, 0, 1000000);
    for (uint64_t left_ns = naps_ns; left_ns;) {
        uint64_t ns = g_rand_int_range(random, 1000, 200000);
        ns = MIN(ns, left_ns);
        left_ns -= ns;
        struct rec_block block = {thread, stack, .start_ns = now_ns, .from_ns = now_ns};
        block.end_ns = now_ns += ns;
        block.weight_ns = block_choose(&budget, &usual_ns, ns, now_ns);
        if (block.weight_ns != BLOCK_NOT_TAKEN)
            rec_writer_block(scene.writer, &block);
    }
    rec_writer_activity(scene.writer,
                        &(struct rec_activity){.thread = thread,
                                               .start_ns = SECONDS(10),
                                               .end_ns = SECONDS(15),
                                               .blocked_ns = naps_ns + unrecorded_ns});
    int fd = dup(scene.fd);
    scene_end(&scene, 15);
    g_autoptr(recording_t) recording = recording_open(fd, "a.rec", NULL);
    struct split split = {0};
    view_visit_stack_times(&(struct view){recording, .until_ns = SECONDS(15)}, STACKS_OFFCPU,
                           sum_by_stack, &split);
    close(fd);
    return split;
}

TEST(sampled_naps_get_all_of_their_time)
{
    for (uint32_t seed = 0; seed < 300; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        uint64_t naps_ns = MS(g_rand_int_range(random, 20, 1000));
        struct split split = split_naps(random, naps_ns, 0);
        assert_int_equal(split.with_stack_ns, naps_ns);
        assert_int_equal(split.without_ns, 0);
    }
}

TEST(sampled_naps_do_not_get_a_long_block_whose_stack_was_not_taken)
{
    for (uint32_t seed = 0; seed < 300; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        uint64_t naps_ns = MS(g_rand_int_range(random, 200, 1000));
        uint64_t long_ns = MS(g_rand_int_range(random, 1000, 3000));
        struct split split = split_naps(random, naps_ns, long_ns);
        assert_in_range(split.with_stack_ns, naps_ns / 2, naps_ns * 3 / 2);
        assert_int_equal(split.with_stack_ns + split.without_ns, naps_ns + long_ns);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(adjacent_ranges_add_up_to_the_truth),
        SCENE_TEST(sampled_naps_get_all_of_their_time),
        SCENE_TEST(sampled_naps_do_not_get_a_long_block_whose_stack_was_not_taken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
