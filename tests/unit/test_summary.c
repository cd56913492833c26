#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "recording/chunk.h"
#include "recording/reader.h"
#include "scene.h"

#define TEST(name) static void name(G_GNUC_UNUSED void **state)

enum {
    PROCESSES = 6,
    STACKS = 200,
};

static uint32_t random_stack(struct scene *scene, GRand *random)
{
    static const char *const names[] = {"main", "work", "", "a;b", "wait 7"};
    uint32_t stack = 0;
    for (int depth = g_rand_int_range(random, 0, 5); depth--;) {
        const struct rec_module module = {g_rand_int_range(random, 0, 4),
                                          .path = g_rand_boolean(random) ? "/bin/app" : NULL};
        struct source_frame frames[2];
        for (int i = 0; i < 2; i++)
            frames[i] = (struct source_frame){.function = names[g_rand_int_range(random, 0, 5)],
                                              .line = g_rand_int(random) % 3};
        const struct rec_location location = {rec_writer_module(scene->writer, &module),
                                              g_rand_int(random) % 9, g_rand_int(random) % 3,
                                              frames, g_rand_int(random) % 3};
        stack =
            rec_writer_stack(scene->writer, stack, rec_writer_location(scene->writer, &location));
    }
    return stack;
}

/* Pids 1 and 62 share a group. Returns the length without the summaries. */
static off_t write_window(const char *path, unsigned samples, bool summed)
{
    static const uint32_t pids[PROCESSES] = {1, 2, 3, 62, 500, 501};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct scene scene = scene_begin(path, 0, 49);
    uint32_t stacks[STACKS];
    for (int i = 0; i < STACKS; i++)
        stacks[i] = random_stack(&scene, random);
    for (int i = 0; i < PROCESSES; i++)
        scene_process(&scene, pids[i], i % 2 ? "odd" : "even", NULL);
    while (samples--) /* none is of the last process */
        rec_writer_sample(scene.writer, &(struct rec_sample){
                                            .time_ns = SECONDS(g_rand_double_range(random, 0, 60)),
                                            .weight_ns = g_rand_int(random),
                                            .thread = g_rand_int_range(random, 1, PROCESSES),
                                            .stack = stacks[g_rand_int(random) % STACKS],
                                            .truncated = g_rand_boolean(random)});
    scene_end(&scene, 60);

    auto_fd int fd = open(path, O_RDWR | O_CLOEXEC);
    off_t length = lseek(fd, 0, SEEK_END);
    g_autoptr(recording_t) recording = recording_open(fd, path, NULL);
    assert_true((summed ? recording_seal_summed : recording_seal)(recording, NULL));
    return length;
}

static void assert_same_answer(const char *command, const char *remark)
{
    g_autofree char *plain = g_strconcat("profctl ", command, " --from plain.rec", NULL);
    g_autofree char *summed = g_strconcat("profctl ", command, " --from summed.rec", NULL);
    g_auto(outcome_t) expected = scene_run(plain);
    assert_prints(summed, expected.out, remark);
}

static void spoil(const char *path, off_t offset)
{
    auto_fd int fd = open(path, O_RDWR | O_CLOEXEC);
    assert_int_equal(pwrite(fd, "spoilt", 6, offset), 6);
}

static struct chunk first_chunk(int fd, uint32_t type)
{
    struct chunk chunk = {.end = PREAMBLE_BYTES};
    while (chunk.type != type)
        assert_int_equal(chunk_at(fd, chunk.end, INT64_MAX, &chunk), CHUNK_WHOLE);
    return chunk;
}

TEST(summaries_change_no_answer)
{
    write_window("plain.rec", 5000, false);
    write_window("summed.rec", 5000, true);
    static const char *const commands[] = {
        "snapshot --pid 1",
        "snapshot --pid 62,3 --json",
        "snapshot --pid 501",
        "snapshot --comm odd --by unit",
        "snapshot --pid 2 --since 2027-01-02T03:00:10Z",
        "snapshot --pid 2 --until 2027-01-02T03:00:50Z",
        "top --pid 500 --json",
        "top --comm even --callers work",
        "top --comm even --by process",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        assert_same_answer(commands[i], NULL);

    /* And they are what is read. */
    auto_fd int fd = open("summed.rec", O_RDONLY | O_CLOEXEC);
    spoil("summed.rec", (off_t)first_chunk(fd, CHUNK_SAMPLES).offset + CHUNK_HEADER_BYTES);
    assert_same_answer(commands[0], NULL);
}

TEST(damage_to_summaries_is_named_and_loses_nothing)
{
    write_window("plain.rec", 5000, false);
    off_t length = write_window("summed.rec", 5000, true);
    auto_fd int fd = open("summed.rec", O_RDWR | O_CLOEXEC);
    spoil("summed.rec", (off_t)first_chunk(fd, CHUNK_SUMMARIES + 1).offset + CHUNK_HEADER_BYTES);
    assert_same_answer("snapshot --pid 1", "summed.rec is corrupt");
    spoil("summed.rec", (off_t)first_chunk(fd, CHUNK_SUMMARIES + 2).offset);
    assert_same_answer("snapshot --pid 2", "summed.rec is corrupt");
    assert_int_equal(ftruncate(fd, length + 100), 0);
    assert_same_answer("snapshot --pid 3", "summed.rec is truncated");
}

TEST(a_quiet_window_has_none)
{
    off_t length = write_window("summed.rec", 100, true);
    struct stat file;
    assert_int_equal(stat("summed.rec", &file), 0);
    assert_int_equal(file.st_size, length);
}

static void assert_in_bounds(const struct rec_summary *summary)
{
    for (unsigned i = 0; i < summary->sums->len; i++) {
        const struct rec_sum *sum = &g_array_index(summary->sums, struct rec_sum, i);
        assert_in_range(sum->thread, 1, PROCESSES);
        assert_in_range(sum->stack, 0, recording_stack_count(summary->code));
        if (sum->stack)
            assert_non_null(recording_location(
                summary->code, recording_stack(summary->code, sum->stack)->location));
    }
}

TEST(forged_summaries_stay_in_range)
{
    write_window("summed.rec", 5000, true);
    auto_fd int fd = open("summed.rec", O_RDWR | O_CLOEXEC);
    g_autoptr(GByteArray) buffer = g_byte_array_new();
    struct chunk chunk = first_chunk(fd, CHUNK_SUMMARIES + 1);
    struct cursor in = chunk_load(fd, &chunk, buffer);
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    unsigned refused = 0;
    for (int round = 0; round < 500; round++) {
        g_autoptr(GString) payload = g_string_new_len((const char *)in.at, chunk.size);
        payload->str[g_rand_int(random) % payload->len] = (char)g_rand_int(random);
        g_autoptr(GString) out = g_string_new(NULL);
        chunk_append(out, chunk.type, payload);
        assert_true(write_at(fd, out, chunk.offset));
        g_autoptr(recording_t) recording = recording_open(fd, "x.rec", NULL);
        g_autoptr(GPtrArray) summaries =
            recording_summaries(recording, (bool[PROCESSES + 1]){[1] = true});
        if (summaries)
            assert_in_bounds(summaries->pdata[0]);
        else
            assert_contains(recording_damage(recording), "x.rec is corrupt");
        refused += !summaries;
    }
    assert_in_range(refused, 50, 450);
}

/* Each is within the limit, and a few kilobytes in the file. */
TEST(summaries_share_one_limit_on_memory)
{
    struct scene scene = scene_begin("x.rec", 0, 49);
    bool selected[SUMMARY_GROUPS + 1];
    for (uint32_t group = 0; group < SUMMARY_GROUPS; group++)
        selected[scene_process(&scene, group, "app", NULL)] = true;
    scene_end(&scene, 60);

    g_autoptr(GString) strings = g_string_new("\1"), payload = g_string_new("\1\1");
    memset(g_string_set_size(strings, 1 << 20)->str + 1, 0, (1 << 20) - 1);
    put_record(payload, strings->str, strings->len);
    for (int kind = 1; kind < DEFINITION_KINDS; kind++)
        put_record(payload, "\1", 1);
    put_record(payload, "", 0);
    g_autoptr(GString) chunks = g_string_new(NULL), preamble = g_string_new(NULL);
    for (int group = 0; group < SUMMARY_GROUPS; group++)
        chunk_append(chunks, CHUNK_SUMMARIES + group, payload);
    auto_fd int fd = open("x.rec", O_RDWR | O_CLOEXEC);
    struct chunk mark = first_chunk(fd, CHUNK_MARK);
    preamble_append(preamble, (struct seal){mark.end + chunks->len, mark.offset});
    assert_true(write_at(fd, chunks, mark.end) && write_at(fd, preamble, 0));

    g_autoptr(recording_t) recording = recording_open(fd, "x.rec", NULL);
    g_autoptr(GPtrArray) one =
        recording_summaries(recording, (bool[SUMMARY_GROUPS + 1]){[1] = true});
    assert_non_null(one);
    assert_null(recording_summaries(recording, selected));
    assert_null(recording_damage(recording));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(summaries_change_no_answer),
        SCENE_TEST(damage_to_summaries_is_named_and_loses_nothing),
        SCENE_TEST(a_quiet_window_has_none),
        SCENE_TEST(forged_summaries_stay_in_range),
        SCENE_TEST(summaries_share_one_limit_on_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
