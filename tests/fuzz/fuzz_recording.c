/* Recordings, through each of profctl's commands and formats, and through profd's publishing. */
#include <fcntl.h>
#include <stdlib.h>

#include "../unit/random_recording.h"
#include "../unit/scene.h"
#include "base/fd.h"
#include "export/window_files.h"
#include "loose_recording.h"
#include "profctl/command.h"
#include "recording/wire.h"

struct plan {
    uint8_t command, selection, unsealed, damage;
    uint16_t damage_at;
};

enum damage {
    DAMAGE_FLIP = 1,
    DAMAGE_CUT,
};

/* In place of GLib's: profctl then reads files in turn, and a run can be repeated. */
GThread *g_thread_try_new(const char *name G_GNUC_UNUSED, GThreadFunc func G_GNUC_UNUSED,
                          void *data G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
    return NULL;
}

/* As profd does with a window that a crash left. */
static enum exit_code publish(char **argv G_GNUC_UNUSED, GError **error)
{
    auto_fd int fd = open("0.rec", O_RDWR | O_CLOEXEC);
    g_autoptr(recording_t) recording = recording_open(fd, "0.rec", error);
    if (!recording || !recording_seal_summed(recording, error))
        return EXIT_FAILED;
    export_window_cpu_folded(recording, stdout);
    export_window_offcpu_folded(recording, stdout);
    export_window_sched_json(recording, stdout);
    return EXIT_DONE;
}

static const struct command {
    enum exit_code (*run)(char **argv, GError **error);
    const char *options;
} commands[] = {
    {publish, ""},
    {command_list, ""},
    {command_list, "--json"},
    {command_snapshot, "--by unit"},
    {command_snapshot, "--kind wakeup --by thread"},
    {command_snapshot, "--kind wall --by pod --json"},
    {command_snapshot, "--format html"},
    {command_snapshot, "--format pprof"},
    {command_snapshot, "--format pprof --kind wall"},
    {command_snapshot, "--format speedscope"},
    {command_snapshot, "--format perfetto"},
    {command_snapshot, "--format schedviz"},
    {command_snapshot, "--format rec"},
    {command_top, ""},
    {command_top, "--by container --kind offcpu --json"},
    {command_top, "--callers work"},
    {command_sched, ""},
    {command_sched, "--json"},
    {command_stacks, ""},
    {command_stacks, "--json"},
    {command_why, ""},
    {command_why, "--json"},
    {command_diff, "--base-from 0.rec"},
    {command_diff, "--base-from 0.rec --format folded"},
    {command_diff, "--base-pid 11 --format html"},
    {command_diff, "--base-until @1798858802 --json"},
};

/* The times are a scene's. */
static const char *const selections[] = {
    "",
    "--pid 10",
    "--pid 10 --children --since @1798858802",
    "--unit api --until @1798858803",
    "--comm api --at @1798858832",
    "--tid 100",
    "--container web --cgroup /a --pod shop/web",
};

static void write_files(const struct plan *plan, struct bytes loose)
{
    g_autoptr(GPtrArray) files = loose_recording_files(loose, !plan->unsealed);
    GString *first = files->pdata[0];
    if (plan->damage == DAMAGE_FLIP)
        first->str[plan->damage_at % first->len] ^= 1;
    if (plan->damage == DAMAGE_CUT)
        g_string_truncate(first, plan->damage_at % first->len);
    for (unsigned i = 0; i < LOOSE_FILES_MAX; i++) {
        g_autofree char *path = g_strdup_printf("%u.rec", i);
        unlink(path);
        if (i >= files->len)
            continue;
        const GString *file = files->pdata[i];
        auto_fd int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        append_to(fd, (struct bytes){(const uint8_t *)file->str, file->len});
    }
}

/* Names are any bytes, and must neither break JSON nor reach a terminal as commands. */
static void check_output(const char *options, const char *text, size_t size)
{
    if (g_regex_match_simple("format (pprof|perfetto|schedviz|rec)", options, 0, 0))
        return;
    g_assert_true(g_utf8_validate_len(text, size, NULL));
    g_assert_false(g_regex_match_simple("[^\\P{Cc}\\n\\t]", text, 0, 0));
    if (!g_regex_match_simple("json|speedscope", options, 0, 0))
        return;
    g_autoptr(json_object) parsed = json_tokener_parse(text);
    g_assert_nonnull(parsed);
}

void target_run(struct bytes input)
{
    struct plan plan;
    if (!take_plan(&input, &plan, sizeof(plan)))
        return;
    write_files(&plan, input);
    const struct command *command = &commands[plan.command % G_N_ELEMENTS(commands)];
    g_autofree char *line = g_strjoin(" ", "profctl --from .", command->options,
                                      selections[plan.selection % G_N_ELEMENTS(selections)], NULL);
    g_auto(GStrv) argv = NULL;
    g_assert_true(g_shell_parse_argv(line, NULL, &argv, NULL));
    g_autoptr(GError) error = NULL;
    g_autofree char *output = NULL;
    size_t size = 0;
    FILE *real_stdout = stdout;
    stdout = open_memstream(&output, &size);
    enum exit_code code = command->run(argv, &error);
    fclose(stdout);
    stdout = real_stdout;
    g_assert_true((code == EXIT_DONE) == !error);
    if (!error)
        check_output(command->options, output, size);
}

static uint64_t extreme_number(GRand *random)
{
    static const int bits[] = {1, 16, 31, 32, 40, 50, 60, 61, 62, 62, 62, 63};
    uint64_t power = UINT64_C(1) << bits[g_rand_int_range(random, 0, G_N_ELEMENTS(bits))];
    return power - g_rand_int_range(random, 0, 3);
}

/* Changes of single bytes seldom make an extreme number, so half of the mutations put in a few. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    if (size <= sizeof(struct plan) || g_rand_boolean(random))
        return LLVMFuzzerMutate(data, size, max_size);
    data[offsetof(struct plan, command)] = g_rand_int(random);
    g_autoptr(GString) changed = g_string_new_len((const char *)data, sizeof(struct plan));
    const uint8_t *anywhere = data + g_rand_int_range(random, 0, (int)size);
    int one_time_in = 4 << g_rand_int_range(random, 0, 5);
    for (struct cursor in = {data + changed->len, data + size, false}; in.at < in.end;) {
        const uint8_t *start = in.at;
        bool is_time = get_number(&in) >= 4 * NS_PER_MS;
        if (start == anywhere || (is_time && !g_rand_int_range(random, 0, one_time_in)))
            put_number(changed, extreme_number(random));
        else
            g_string_append_len(changed, (const char *)start, in.at - start);
    }
    size = MIN(changed->len, max_size);
    memcpy(data, changed->str, size);
    return size;
}

/* A second in which a thread runs, waits behind another, and blocks until that one wakes it. */
static void play_second(struct scene *scene, double at, uint32_t thread, uint32_t other)
{
    struct rec_writer *writer = scene->writer;
    const struct rec_holder holders[] = {{REC_HOLDER_THREAD, other, SECONDS(0.125)},
                                         {REC_HOLDER_QUOTA, 0, SECONDS(0.125)}};
    uint64_t start = SECONDS(at), end = SECONDS(at + 1);
    uint32_t stack = scene_stack(scene, "main;work;k:vfs_read;k:schedule");
    scene_samples(scene, at, thread, scene_stack(scene, "main;work"), 3);
    scene_samples(scene, at + 0.5, other, scene_stack(scene, "main;work;work;spin"), 2);
    rec_writer_activity(writer, &(struct rec_activity){
                                    thread, start, end, SECONDS(0.25), SECONDS(0.25), SECONDS(0.5),
                                    .switches = 2, .longest_wait_ns = SECONDS(0.25),
                                    .buckets = &(struct rec_bucket){150, 1}, .bucket_count = 1,
                                    .holders = holders, .holder_count = 2, .quota_us = 500,
                                    .quota_period_us = 1000, .state = REC_SLEEPING});
    rec_writer_activity(writer, &(struct rec_activity){other, start, end, .run_ns = SECONDS(1),
                                                       .state = REC_RUNNING});
    rec_writer_wait(writer, &(struct rec_wait){thread, 0, start, SECONDS(at + 0.25), holders, 2});
    rec_writer_block(writer, &(struct rec_block){thread, stack, .start_ns = SECONDS(at + 0.625),
                                                 .from_ns = SECONDS(at + 0.625), .end_ns = end,
                                                 .waker = REC_WAKER_THREAD, .waker_thread = other,
                                                 .waker_stack = stack});
    rec_writer_block(writer, &(struct rec_block){thread, stack, .from_ns = start,
                                                 .end_ns = start + 9, .weight_ns = SECONDS(0.125)});
    rec_writer_cpu_activity(writer,
                            &(struct rec_cpu_activity){0, start, end, .busy_ns = SECONDS(1)});
    rec_writer_steal(writer, &(struct rec_steal){0, start, end, SECONDS(0.125)});
    rec_writer_gap(writer, &(struct rec_gap){1, start, start + 1000});
    rec_writer_traced(writer, &(struct rec_traced){start, end});
    rec_writer_event(writer, &(struct rec_event){start, .kind = REC_EVENT_CURRENT, other});
    rec_writer_event(writer, &(struct rec_event){start + 64, .kind = REC_EVENT_WAKING, thread});
    rec_writer_event(writer, &(struct rec_event){start + 640, .thread = thread});
}

static void add_scene(GString *loose, double start_s, unsigned more_samples)
{
    struct scene scene = scene_begin("scene.rec", start_s, 100);
    const struct rec_cgroup cgroup = {"/a", "api.service", "0123", "web", "45-67", "web", "shop"};
    uint32_t api = scene_process(&scene, 10, "api", &cgroup);
    uint32_t hog = scene_process(&scene, 11, "hog", NULL);
    play_second(&scene, start_s, api, hog);
    play_second(&scene, start_s + 1, hog, api);
    rec_writer_remark(scene.writer, &(struct rec_remark){api, "no names"});
    scene_samples(&scene, start_s, api, scene_stack(&scene, "main"), more_samples);
    scene.health.count[HEALTH_SAMPLES_LOST_RING] = 7;
    scene_end(&scene, start_s + 2);

    auto_fd int fd = open("scene.rec", O_RDWR | O_CLOEXEC);
    g_autoptr(recording_t) recording = recording_open(fd, "scene.rec", NULL);
    g_assert_true(recording_seal_summed(recording, NULL));
    loose_recording_add(loose, "scene.rec");
}

/* Gives it to every command, with the selections in turn, and empties it. */
static void add_seeds(GString *loose, unsigned selection_count)
{
    for (unsigned i = 0; i < G_N_ELEMENTS(commands) * selection_count; i++) {
        const struct plan plan = {i / selection_count, i % selection_count, i % 5 == 4,
                                  i % 7 == 6 ? DAMAGE_FLIP + i % 2 : 0, loose->len - 9UL * i};
        seed_add(&plan, sizeof(plan), loose->str, loose->len);
    }
    g_string_truncate(loose, 0);
}

void target_make_seeds(void)
{
    g_autoptr(GString) loose = g_string_new(NULL);
    add_scene(loose, 1, 0);
    add_seeds(loose, 2);
    add_scene(loose, 1, 5000); /* enough for summaries */
    add_seeds(loose, 2);
    add_scene(loose, 1, 0);
    add_scene(loose, 2, 0);
    add_seeds(loose, G_N_ELEMENTS(selections));

    for (uint32_t seed = 0; seed < 4; seed++) {
        g_autoptr(random_recording_t) made = random_recording_new(seed, 1);
        g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", made->fd);
        loose_recording_add(loose, path);
        add_seeds(loose, 1);
    }

    g_autofree char *simulate = fixture_path("simulate");
    char *words[] = {simulate, ".", "1", "2", "4", "3", "40", "20", "1", NULL};
    g_assert_true(g_spawn_sync(NULL, words, NULL, G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL,
                               NULL, NULL, NULL));
    loose_recording_add(loose, "0.rec");
    add_seeds(loose, 1);
}
