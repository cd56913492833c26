#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <zlib.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/json_fields.h"
#include "store/file_names.h"
#include "store/store.h"

#define TEST(name) static void name(G_GNUC_UNUSED void **state)
#define NAME "web1_20200102T091200Z"
#define START_NS (1577956320 * NS_PER_S)
#define MINUTE_NS (60 * NS_PER_S)
#define PLAIN_SET(name) name ".cpu.folded " name ".meta.json " name ".rec "

/* Each test runs in an empty directory of its own, and the store is in "d". */
static const struct store_settings keep_all = {.retain_bytes = 1 << 30, .retain_ns = INT64_MAX};

static int enter_scratch(void **state)
{
    *state = g_dir_make_tmp("profd-store-XXXXXX", NULL);
    return *state ? chdir(*state) : -1;
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *file,
                        G_GNUC_UNUSED int type, G_GNUC_UNUSED struct FTW *walk)
{
    return remove(path);
}

static int remove_scratch(void **state)
{
    g_autofree char *path = *state;
    return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static struct store *open_store(const struct store_settings *settings)
{
    g_autoptr(GError) error = NULL;
    struct store *store = store_open("d", settings, &error);
    if (!store)
        fail_msg("%s", error->message);
    return store;
}

static struct rec_writer *begin(struct store *store, const char *host, int64_t start_ns, bool sched)
{
    return store_begin_window(
        store, &(struct rec_header){
                   .host = host, .hz = 100, .sched = sched, .realtime_offset_ns = start_ns});
}

static void flush_sample(struct store *store, struct rec_writer *writer, const char *function,
                         uint64_t until_ns)
{
    struct rec_location location = {.frames = &(struct source_frame){.function = function},
                                    .frame_count = 1};
    struct rec_thread thread = {.pid = 7, .tid = 7, .process_name = "app", .name = "app"};
    struct rec_sample sample = {
        .time_ns = until_ns - 1,
        .weight_ns = 10 * NS_PER_MS,
        .thread = rec_writer_thread(writer, &thread),
        .stack = rec_writer_stack(writer, 0, rec_writer_location(writer, &location))};
    rec_writer_sample(writer, &sample);
    store_flush(store, until_ns, &(struct health){.count[HEALTH_SAMPLES_TOTAL] = 1});
}

static void add_window(struct store *store, int64_t start_ns, const char *function)
{
    flush_sample(store, begin(store, "web1", start_ns, false), function, MINUTE_NS);
    store_end_window(store);
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void assert_files(const char *expected)
{
    g_autoptr(GDir) dir = g_dir_open("d", 0, NULL);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (const char *name; (name = g_dir_read_name(dir));)
        g_ptr_array_add(names, g_strconcat(name, " ", NULL));
    g_ptr_array_sort(names, by_text);
    g_ptr_array_add(names, NULL);
    g_autofree char *found = g_strjoinv("", (char **)names->pdata);
    assert_string_equal(found, expected);
}

static void assert_text(const char *path, const char *expected)
{
    char text[256] = "";
    gzFile file = gzopen(path, "r");
    assert_non_null(file);
    assert_int_equal(gzdirect(file), !g_str_has_suffix(path, ".gz"));
    gzread(file, text, sizeof(text) - 1);
    assert_int_equal(gzclose(file), Z_OK);
    assert_string_equal(text, expected);
}

static void plant(const char *path, const char *text)
{
    mkdir("d", 0700);
    assert_true(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

/* Waits for the publisher, and returns its problem. */
static char *await_status(struct store *store, uint64_t unpublished, bool problem)
{
    for (int ms = 0; ms < 60000; ms++, g_usleep(1000)) {
        struct store_status status = store_status(store);
        if (status.unpublished == unpublished && (status.problem != NULL) == problem)
            return status.problem;
        g_free(status.problem);
    }
    fail_msg("the publisher did not get there");
    return NULL;
}

static uint64_t end_in_file(const char *path)
{
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    g_autoptr(recording_t) recording = recording_open(fd, path, NULL);
    return recording ? recording_end_ns(recording) : 0;
}

static void await_file(const char *path, uint64_t end_ns)
{
    for (int ms = 0; end_in_file(path) != end_ns; ms++, g_usleep(1000))
        assert_true(ms < 60000);
}

TEST(a_window_becomes_its_files)
{
    mode_t mask = umask(0077);
    struct store_settings settings = keep_all;
    settings.compress = true;
    struct store *store = open_store(&settings);
    flush_sample(store, begin(store, "web1", START_NS + 5000, true), "f", MINUTE_NS);
    await_file("d/." NAME ".rec", MINUTE_NS);
    assert_files("." NAME ".rec ");
    store_close(store);
    umask(mask);

    assert_files(NAME ".cpu.folded.gz " NAME ".meta.json " NAME ".rec " NAME ".sched.json.gz ");
    assert_text("d/" NAME ".cpu.folded.gz", "app;f 1\n");
    g_autoptr(json_object) meta = json_object_from_file("d/" NAME ".meta.json");
    assert_string_equal(json_get_text(meta, "host"), "web1");
    assert_string_equal(json_get_text(meta, "start"), "2020-01-02T09:12:00.000005Z");
    assert_int_equal(json_get_int(meta, "end_ns"), START_NS + 5000 + MINUTE_NS);
    assert_int_equal(json_get_int(json_object_object_get(meta, "samples"), "total"), 1);
    assert_false(json_get_bool(meta, "recovered"));
    json_object *files = json_object_object_get(meta, "files");
    assert_int_equal(json_length(files), 3);
    for (size_t i = 0; i < json_length(files); i++) {
        g_autofree char *path =
            g_strconcat("d/", json_object_get_string(json_object_array_get_idx(files, i)), NULL);
        struct stat file;
        assert_int_equal(stat(path, &file), 0);
        assert_int_equal(file.st_mode, S_IFREG | 0640);
    }
}

TEST(nothing_is_overwritten)
{
    struct store *store = open_store(&keep_all);
    add_window(store, START_NS, "first");
    store_close(store);
    store = open_store(&keep_all);
    flush_sample(store, begin(store, "web1", START_NS, false), "second", MINUTE_NS);
    await_file("d/." NAME "_2.rec", MINUTE_NS);
    plant("d/" NAME "_2.rec", "someone else's");
    store_close(store);

    assert_files(PLAIN_SET(NAME) NAME "_2.rec " PLAIN_SET(NAME "_3"));
    assert_text("d/" NAME ".cpu.folded", "app;first 1\n");
    assert_text("d/" NAME "_2.rec", "someone else's");
    assert_text("d/" NAME "_3.cpu.folded", "app;second 1\n");
}

TEST(any_host_name_gives_a_safe_file_name)
{
    struct window_name name = window_name_new("../a b\n$(x)", START_NS);
    assert_string_equal(file_name(name, FILE_RECORDING, FORM_PLAIN).text,
                        "_._a_b___x__20200102T091200Z.rec");
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 2000; round++) {
        char host[80] = "";
        for (int i = g_rand_int_range(random, 0, sizeof(host)) - 1; i >= 0; i--)
            host[i] = "_.-/Z2\xff"[g_rand_int_range(random, 0, 7)];
        name = window_name_new(host, g_rand_int(random) * NS_PER_S);
        name.counter += round % 2 * g_rand_int(random) / 2;
        int form = round % FORM_COUNT, parsed_kind, parsed_form;
        struct file_name file = file_name(name, FILE_FIRST_TEXT, form);
        assert_null(strchr(file.text, '/'));
        struct window_name parsed;
        assert_true(file_name_parse(file.text, &parsed, &parsed_kind, &parsed_form));
        assert_memory_equal(&parsed, &name, sizeof(name));
        assert_int_equal(parsed_kind, FILE_FIRST_TEXT);
        assert_int_equal(parsed_form, form);
    }
}

static int open_patiently(struct store *store, uint64_t number)
{
    int fd;
    while ((fd = store_open_window(store, number)) == -ETIMEDOUT)
        g_usleep(1000);
    return fd;
}

static uint64_t end_of_window(struct store *store, uint64_t number)
{
    auto_fd int fd = open_patiently(store, number);
    g_autoptr(recording_t) recording = recording_open(fd, "window", NULL);
    assert_non_null(recording);
    return recording_end_ns(recording) + recording_header(recording)->realtime_offset_ns;
}

TEST(windows_are_found_across_a_restart)
{
    struct store *store = open_store(&keep_all);
    for (int i = 0; i < 5; i++)
        add_window(store, START_NS + i * MINUTE_NS, "f");
    store_close(store);
    store = open_store(&keep_all);
    begin(store, "web1", START_NS + 9 * MINUTE_NS, false);

    g_autoptr(GArray) found =
        store_find_windows(store, START_NS + 3 * MINUTE_NS + 1, START_NS + 10 * MINUTE_NS);
    assert_int_equal(found->len, 3);
    const int ends[] = {4, 5, 9};
    for (unsigned i = 0; i < found->len; i++)
        assert_int_equal(end_of_window(store, g_array_index(found, uint64_t, i)),
                         START_NS + ends[i] * MINUTE_NS);
    assert_int_equal(open_patiently(store, 99), -ENOENT);
    struct store_status status = store_status(store);
    assert_int_equal(status.windows, 6);
    assert_int_equal(status.oldest_ns, START_NS);
    assert_null(status.problem);
    store_close(store);
}

enum {
    BUSY_WINDOWS = 10,
    BUSY_FLUSHES = 300,
};

/* Each flush adds one sample and one nanosecond. */
static void *write_busily(void *store)
{
    for (int i = 0; i < BUSY_WINDOWS; i++) {
        struct rec_writer *writer = begin(store, "web1", START_NS, false);
        for (uint64_t flush = 1; flush <= BUSY_FLUSHES; flush++)
            flush_sample(store, writer, "f", flush);
    }
    store_end_window(store);
    return NULL;
}

static void count_sample(void *count, G_GNUC_UNUSED const struct rec_sample *sample)
{
    ++*(uint64_t *)count;
}

TEST(a_reader_sees_whole_flushes_while_windows_rotate)
{
    struct store *store = open_store(&keep_all);
    GThread *thread = g_thread_new("writer", write_busily, store);
    for (uint64_t number = 1; number <= BUSY_WINDOWS;) {
        if (store_status(store).windows < number)
            continue;
        auto_fd int fd = open_patiently(store, number);
        g_autoptr(recording_t) recording = recording_open(fd, "window", NULL);
        assert_non_null(recording);
        uint64_t count = 0;
        recording_visit(recording, &(struct rec_visitor){.sample = count_sample}, &count);
        assert_int_equal(count, recording_end_ns(recording));
        assert_null(recording_damage(recording));
        number += count == BUSY_FLUSHES;
    }
    g_thread_join(thread);
    store_close(store);
}

TEST(a_crash_is_published_up_to_its_last_flush)
{
    pid_t child = fork();
    if (child == 0) {
        struct store *store = open_store(&keep_all);
        struct rec_writer *writer = begin(store, "web1", START_NS, false);
        flush_sample(store, writer, "kept", NS_PER_S);
        flush_sample(store, writer, "torn", 2 * NS_PER_S);
        await_file("d/." NAME ".rec", 2 * NS_PER_S);
        raise(SIGKILL);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
    struct stat file;
    assert_int_equal(stat("d/." NAME ".rec", &file), 0);
    assert_int_equal(truncate("d/." NAME ".rec", file.st_size - 1), 0);
    plant("d/." NAME ".cpu.folded", "half");
    plant("d/.web1_20200101T000000Z.rec", "");
    plant("d/.web1_20200101T000100Z.sched.json.gz", "litter");
    plant("d/.profile", "not profd's");

    store_close(open_store(&keep_all));
    assert_files(".profile " PLAIN_SET(NAME));
    assert_text("d/" NAME ".cpu.folded", "app;kept 1\n");

    /* And a crash just before the last step. */
    assert_int_equal(rename("d/" NAME ".meta.json", "d/." NAME ".meta.json"), 0);
    store_close(open_store(&keep_all));
    assert_files(".profile " PLAIN_SET(NAME));
    g_autoptr(json_object) meta = json_object_from_file("d/" NAME ".meta.json");
    assert_true(json_get_bool(meta, "recovered"));
    assert_null(json_get_text(meta, "damage"));
    assert_int_equal(json_get_int(meta, "end_ns"), START_NS + NS_PER_S);
}

TEST(a_directory_that_cannot_be_used_is_named)
{
    struct store *store = open_store(&keep_all);
    pid_t child = fork();
    if (child == 0) {
        g_autofree char *holder =
            g_strdup_printf("d is in use by another profd (pid %d)", getppid());
        GError *error = NULL;
        _exit(store_open("d", &keep_all, &error) || !strstr(error->message, holder));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    store_close(store);

    plant("file", "");
    g_autoptr(GError) error = NULL;
    assert_null(store_open("file/d", &keep_all, &error));
    assert_string_equal(error->message, "cannot create the directory file/d: Not a directory; "
                                        "choose another with --dir");
}

static void limit_file_size(rlim_t bytes)
{
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = MIN(bytes, limit.rlim_max);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &limit);
}

TEST(failed_writes_are_reported_and_made_up_for)
{
    struct store *store = open_store(&keep_all);
    struct rec_writer *writer = begin(store, "web1", START_NS, false);
    limit_file_size(100);
    flush_sample(store, writer, "f", NS_PER_S);
    g_autofree char *unwritten = await_status(store, 0, true);
    limit_file_size(RLIM_INFINITY);
    assert_string_equal(unwritten, "cannot write d/." NAME ".rec: File too large");
    assert_int_equal(end_of_window(store, 1), START_NS + NS_PER_S);

    flush_sample(store, writer, "f", 2 * NS_PER_S);
    assert_null(await_status(store, 0, false));
    assert_int_equal(mkdir("d/." NAME ".meta.json", 0700), 0);
    store_end_window(store);
    g_autofree char *unpublished = await_status(store, 1, true);
    assert_string_equal(unpublished, "cannot write d/." NAME ".meta.json: File exists");
    assert_int_equal(rmdir("d/." NAME ".meta.json"), 0);

    add_window(store, START_NS, "g");
    assert_null(await_status(store, 0, false));
    store_close(store);
    assert_files(PLAIN_SET(NAME) PLAIN_SET(NAME "_2"));
    assert_text("d/" NAME ".cpu.folded", "app;f 2\n");
}

TEST(a_failing_disk_costs_the_oldest_windows)
{
    struct store *store = open_store(&keep_all);
    limit_file_size(100);
    add_window(store, START_NS, "oldest");
    add_window(store, START_NS + MINUTE_NS, "older");
    flush_sample(store, begin(store, "web1", START_NS + 2 * MINUTE_NS, false), "open", MINUTE_NS);
    g_free(await_status(store, 2, true));
    struct health dropped = {0};
    bool ends_with_room = store_make_room(store, 1 << 20, &dropped);
    uint64_t dropped_with_room = dropped.count[HEALTH_SAMPLES_TOTAL];
    bool ends = false;
    for (int ms = 0; dropped.count[HEALTH_SAMPLES_TOTAL] < 2 && ms < 60000; ms++, g_usleep(1000))
        ends = store_make_room(store, 1, &dropped);
    limit_file_size(RLIM_INFINITY);

    assert_false(ends_with_room || dropped_with_room);
    assert_true(ends);
    assert_int_equal(dropped.count[HEALTH_SAMPLES_TOTAL], 2);
    store_close(store);
    assert_files(PLAIN_SET("web1_20200102T091400Z"));
}

static bool is_on_disk(struct store *store, uint64_t number)
{
    auto_fd int fd = open_patiently(store, number);
    struct stat file;
    assert_int_equal(fstat(fd, &file), 0);
    return file.st_nlink;
}

TEST(a_window_too_large_for_memory_is_read_from_the_disk)
{
    struct store *store = open_store(&keep_all);
    struct rec_writer *writer = begin(store, "web1", START_NS, false);
    flush_sample(store, writer, "f", NS_PER_S);
    await_file("d/." NAME ".rec", NS_PER_S);
    assert_false(is_on_disk(store, 1));
    struct health dropped = {0};
    for (int ms = 0; !is_on_disk(store, 1); ms++, g_usleep(1000)) {
        assert_true(ms < 60000);
        store_make_room(store, 1, &dropped);
    }
    flush_sample(store, writer, "f", 2 * NS_PER_S);
    store_close(store);
    assert_int_equal(dropped.count[HEALTH_SAMPLES_TOTAL], 0);
    assert_text("d/" NAME ".cpu.folded", "app;f 2\n");
}

/* The thread has slept for a second up to end_ns, and then it is in that state. */
static uint32_t add_sleeper(struct rec_writer *writer, uint32_t tid, const char *name,
                            uint64_t end_ns, enum rec_state state)
{
    const struct rec_thread thread = {.pid = tid, .tid = tid, .process_name = name, .name = name};
    const struct rec_activity activity = {rec_writer_thread(writer, &thread),
                                          end_ns - NS_PER_S,
                                          end_ns,
                                          .blocked_ns = NS_PER_S,
                                          .state = state,
                                          .state_since_ns = end_ns - NS_PER_S};
    rec_writer_activity(writer, &activity);
    return activity.thread;
}

TEST(sleepers_reach_the_end_of_a_window_that_was_cut_short)
{
    assert_int_equal(mkdir("d", 0700), 0);
    auto_fd int fd = creat("d/." NAME ".rec", 0600);
    const struct rec_header header = {"web1", .hz = 100, .sched = true, .offcpu = true,
                                      .realtime_offset_ns = START_NS};
    struct rec_writer *writer = rec_writer_new(fd, &header);
    struct rec_location location = {.frames = &(struct source_frame){.function = "nap"},
                                    .frame_count = 1};
    const struct rec_block block = {
        .thread = add_sleeper(writer, 1, "known", 2 * NS_PER_S, REC_SLEEPING),
        .stack = rec_writer_stack(writer, 0, rec_writer_location(writer, &location)),
        .ongoing = true,
        .from_ns = NS_PER_S,
        .end_ns = 2 * NS_PER_S};
    rec_writer_block(writer, &block);
    add_sleeper(writer, 2, "late", 6 * NS_PER_S, REC_SLEEPING);
    add_sleeper(writer, 3, "gone", 2 * NS_PER_S, REC_SLEEPING);
    add_sleeper(writer, 3, "renamed", 3 * NS_PER_S, REC_EXITED);
    add_sleeper(writer, 4, "unseen", NS_PER_S, REC_SLEEPING);
    rec_writer_gap(writer, &(struct rec_gap){0, NS_PER_S, NS_PER_S + 1});
    assert_true(rec_writer_flush(writer, 9 * NS_PER_S, &(struct health){0}, NULL));
    rec_writer_free(writer);

    store_close(open_store(&keep_all));
    assert_text("d/" NAME ".offcpu.folded",
                "known;nap 8000000\nlate;[missed] 4000000\n"
                "renamed;[not sampled] 2000000\nunseen;[not sampled] 1000000\n");
}

TEST(a_collector_may_take_even_the_open_window)
{
    struct store *store = open_store(&keep_all);
    struct rec_writer *writer = begin(store, "web1", START_NS, false);
    flush_sample(store, writer, "f", NS_PER_S);
    await_file("d/." NAME ".rec", NS_PER_S);
    assert_int_equal(rename("d/." NAME ".rec", "taken"), 0);
    flush_sample(store, writer, "f", 2 * NS_PER_S);
    await_file("d/." NAME ".rec", 2 * NS_PER_S);
    assert_int_equal(unlink("d/." NAME ".rec"), 0);
    store_close(store);
    assert_text("d/" NAME ".cpu.folded", "app;f 2\n");
}

TEST(retention_takes_only_profds_own_files)
{
    static const char *const foreign[] = {"d/notes.rec", "d/" NAME ".rec.bak", "d/" NAME ".rec.gz",
                                          "d/" NAME "_1.rec", "d/web1_20201302T091200Z.rec"};
    for (size_t i = 0; i < G_N_ELEMENTS(foreign); i++)
        plant(foreign[i], "keep");
    assert_int_equal(symlink("notes.rec", "d/web1_20200101T000000Z.rec"), 0);
    struct store *store = open_store(&keep_all);
    add_window(store, START_NS, "f");
    store_configure(store, &(struct store_settings){.retain_bytes = 1, .retain_ns = MINUTE_NS});
    store_close(store);
    assert_files("notes.rec web1_20200101T000000Z.rec " NAME ".rec.bak " NAME ".rec.gz " NAME
                 "_1.rec web1_20201302T091200Z.rec ");
}

TEST(room_that_a_collector_made_counts)
{
    struct store *store = open_store(&keep_all);
    add_window(store, START_NS, "f");
    add_window(store, START_NS, "f");
    assert_null(await_status(store, 0, false));
    uint64_t two_windows = store_status(store).bytes;
    store_configure(store, &(struct store_settings){two_windows, INT64_MAX, false});
    assert_int_equal(unlink("d/" NAME "_2.meta.json"), 0);
    assert_int_equal(unlink("d/" NAME "_2.cpu.folded"), 0);
    assert_int_equal(unlink("d/" NAME "_2.rec"), 0);
    add_window(store, START_NS + MINUTE_NS, "f");
    store_close(store);
    assert_files(PLAIN_SET(NAME) PLAIN_SET("web1_20200102T091300Z"));
}

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, enter_scratch, remove_scratch)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(a_window_becomes_its_files),
        IN_SCRATCH(nothing_is_overwritten),
        IN_SCRATCH(any_host_name_gives_a_safe_file_name),
        IN_SCRATCH(windows_are_found_across_a_restart),
        IN_SCRATCH(a_reader_sees_whole_flushes_while_windows_rotate),
        IN_SCRATCH(a_crash_is_published_up_to_its_last_flush),
        IN_SCRATCH(a_directory_that_cannot_be_used_is_named),
        IN_SCRATCH(failed_writes_are_reported_and_made_up_for),
        IN_SCRATCH(a_failing_disk_costs_the_oldest_windows),
        IN_SCRATCH(a_window_too_large_for_memory_is_read_from_the_disk),
        IN_SCRATCH(sleepers_reach_the_end_of_a_window_that_was_cut_short),
        IN_SCRATCH(a_collector_may_take_even_the_open_window),
        IN_SCRATCH(retention_takes_only_profds_own_files),
        IN_SCRATCH(room_that_a_collector_made_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
