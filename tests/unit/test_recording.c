#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mman.h>
#include <zlib.h>

#include <cmocka.h>

#include "base/fd.h"
#include "base/json_fields.h"
#include "random_recording.h"
#include "recording/chunk.h"
#include "transcript.h"

#define TEST(name) static void name(G_GNUC_UNUSED void **state)

static const struct rec_header plain_header = {.host = "h", .start_ns = 1000, .hz = 49};
static const struct health no_health;

static void assert_contains(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_msg("\"%s\" is not in \"%s\"", part, text ? text : "(null)");
}

static struct recording *open_readable(int fd)
{
    g_autoptr(GError) error = NULL;
    struct recording *recording = recording_open(fd, "x.rec", &error);
    if (!recording)
        fail_msg("%s", error->message);
    return recording;
}

static void seal(int fd)
{
    g_autoptr(recording_t) recording = open_readable(fd);
    assert_true(recording_seal(recording, NULL));
}

static GHashTable *set_of(const GPtrArray *lines, unsigned count)
{
    GHashTable *set = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < count; i++)
        g_hash_table_add(set, lines->pdata[i]);
    return set;
}

static void assert_among(const GPtrArray *lines, const GPtrArray *others, unsigned other_count)
{
    g_autoptr(GHashTable) set = set_of(others, other_count);
    for (unsigned i = 0; i < lines->len; i++)
        if (!g_hash_table_contains(set, lines->pdata[i]))
            fail_msg("unexpected: %s", (char *)lines->pdata[i]);
}

static void assert_reads_up_to(struct recording *recording, const struct random_recording *made,
                               int flush)
{
    g_autoptr(GPtrArray) lines = transcribe(recording);
    unsigned count = flush < 0 ? 1 : made->flushes[flush].line_count;
    assert_among(lines, made->lines, count);
    assert_int_equal(lines->len, count);
    assert_int_equal(recording_end_ns(recording), flush < 0 ? recording_header(recording)->start_ns
                                                            : made->flushes[flush].until_ns);
    assert_memory_equal(recording_health(recording),
                        flush < 0 ? &no_health : &made->flushes[flush].health, sizeof(no_health));
}

static void flip(int fd, off_t offset, uint8_t bits)
{
    uint8_t byte;
    assert_int_equal(pread(fd, &byte, 1, offset), 1);
    byte ^= bits;
    assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
}

TEST(what_is_written_is_read)
{
    for (uint32_t seed = 0; seed < 20; seed++) {
        /* The first is large enough for several chunks of a kind in one flush. */
        g_autoptr(random_recording_t) made = random_recording_new(seed, seed ? seed : 2500);
        if (seed % 2)
            seal(made->fd);
        g_autoptr(recording_t) recording = open_readable(made->fd);
        recording_visit(recording, &(struct rec_visitor){0}, NULL);
        assert_int_equal(recording_stack_count(recording), 0);
        assert_reads_up_to(recording, made, RANDOM_FLUSHES - 1);
        assert_null(recording_damage(recording));
    }
}

static void cut_at_every_length(bool sealed)
{
    g_autoptr(random_recording_t) made = random_recording_new(1, 1);
    if (sealed)
        seal(made->fd);
    int flush = RANDOM_FLUSHES - 1;
    for (uint64_t length = made->flushes[flush].length - 1; length > 0; length--) {
        assert_int_equal(ftruncate(made->fd, (off_t)length), 0);
        if (flush >= 0 && length < made->flushes[flush].length)
            flush--;
        g_autoptr(GError) error = NULL;
        g_autoptr(recording_t) recording = recording_open(made->fd, "x.rec", &error);
        if (!recording) {
            assert_int_equal(flush, -1);
            assert_contains(error->message, "x.rec is truncated");
            continue;
        }
        assert_reads_up_to(recording, made, flush);
        if (sealed)
            assert_contains(recording_damage(recording), "x.rec is truncated");
        else
            assert_null(recording_damage(recording));
    }
}

TEST(a_truncated_recording_says_so_and_gives_its_whole_flushes)
{
    cut_at_every_length(true);
}

TEST(a_flush_in_progress_is_unseen_and_no_damage)
{
    cut_at_every_length(false);
}

TEST(every_corrupt_byte_is_named_and_invents_nothing)
{
    g_autoptr(random_recording_t) made = random_recording_new(2, 1);
    seal(made->fd);
    for (uint64_t at = 0; at < made->flushes[RANDOM_FLUSHES - 1].length; at++) {
        flip(made->fd, (off_t)at, 1 << at % 8);
        g_autoptr(GError) error = NULL;
        g_autoptr(recording_t) recording = recording_open(made->fd, "x.rec", &error);
        if (recording) {
            g_autoptr(GPtrArray) lines = transcribe(recording);
            assert_among(lines, made->lines, made->lines->len);
            /* Only damage to the last mark shortens the time covered. */
            bool spared = recording_end_ns(recording) == made->flushes[RANDOM_FLUSHES - 1].until_ns;
            assert_true(spared || at >= made->flushes[RANDOM_FLUSHES - 2].length);
            if (at >= made->flushes[1].length)
                assert_true(lines->len >= made->flushes[1].line_count);
            /* No reader needs the contents of a mark that a later one supersedes. */
            if (lines->len < made->lines->len)
                assert_contains(recording_damage(recording), "x.rec is corrupt");
        } else {
            assert_true(at < made->flushes[0].length);
            assert_contains(error->message, at < 8 ? "not a profd recording" : "x.rec is corrupt");
        }
        flip(made->fd, (off_t)at, 1 << at % 8);
    }
}

typedef void edit_function(uint32_t type, GString *payload, GString *out, void *context);

/* A copy, with right checksums, in which edit has changed each payload or put chunks before it. */
static int edited_copy(int fd, edit_function *edit, void *context)
{
    g_autoptr(GString) out = g_string_new(NULL);
    g_autoptr(GByteArray) buffer = g_byte_array_new();
    preamble_append(out, (struct seal){0});
    struct chunk chunk = {.end = PREAMBLE_BYTES};
    while (chunk_at(fd, chunk.end, INT64_MAX, &chunk) == CHUNK_WHOLE) {
        struct cursor in = chunk_load(fd, &chunk, buffer);
        g_autoptr(GString) payload = g_string_new_len((const char *)in.at, in.end - in.at);
        edit(chunk.type, payload, out, context);
        chunk_append(out, chunk.type, payload);
    }
    int copy = memfd_create("copy", MFD_CLOEXEC);
    assert_true(write_at(copy, out, 0));
    return copy;
}

static void add_future_fields(uint32_t type, GString *payload, GString *out,
                              G_GNUC_UNUSED void *context)
{
    if (type != CHUNK_HEADER)
        chunk_append(out, 200, payload);
    if (type == CHUNK_HEADER || type == CHUNK_MARK || type == CHUNK_SCHED_EVENTS) {
        put_string(payload, "more");
        return;
    }
    g_autoptr(GString) old = g_string_new_len(payload->str, (gssize)payload->len);
    struct cursor in = {(uint8_t *)old->str, (uint8_t *)old->str + old->len, false};
    g_string_truncate(payload, 0);
    if (type < CHUNK_SAMPLES)
        put_number(payload, get_number(&in));
    while (has_more(&in)) {
        struct cursor record = get_record(&in);
        g_autoptr(GString) longer =
            g_string_new_len((const char *)record.at, record.end - record.at);
        put_number(longer, UINT64_MAX);
        put_record(payload, longer->str, longer->len);
    }
}

TEST(unknown_chunks_and_trailing_fields_are_skipped)
{
    g_autoptr(random_recording_t) made = random_recording_new(3, 30);
    auto_fd int fd = edited_copy(made->fd, add_future_fields, NULL);
    g_autoptr(recording_t) recording = open_readable(fd);
    assert_reads_up_to(recording, made, RANDOM_FLUSHES - 1);
    assert_null(recording_damage(recording));
}

static void swap_counters(uint32_t type, GString *payload, G_GNUC_UNUSED GString *out,
                          G_GNUC_UNUSED void *context)
{
    if (type != CHUNK_HEADER)
        return;
    memcpy(memmem(payload->str, payload->len, "samples.idle", 12), "sched.events", 12);
    char *events = memmem(payload->str, payload->len, "sched.events", 12);
    char *second = memmem(events + 1, payload->str + payload->len - events - 1, "sched.events", 12);
    second[0] = 'X';
}

TEST(counters_are_matched_by_name)
{
    g_autoptr(random_recording_t) made = random_recording_new(4, 0);
    auto_fd int fd = edited_copy(made->fd, swap_counters, NULL);
    g_autoptr(recording_t) recording = open_readable(fd);
    struct health expected = made->flushes[RANDOM_FLUSHES - 1].health;
    expected.count[HEALTH_SCHED_EVENTS] = expected.count[HEALTH_SAMPLES_IDLE];
    expected.count[HEALTH_SAMPLES_IDLE] = 0;
    assert_memory_equal(recording_health(recording), &expected, sizeof(expected));
}

static void scramble(G_GNUC_UNUSED uint32_t type, GString *payload, G_GNUC_UNUSED GString *out,
                     void *random)
{
    if (g_rand_int_range(random, 0, 8) == 0)
        payload->str[g_rand_int(random) % payload->len] = (char)g_rand_int(random);
}

static void check_sample(void *recording, const struct rec_sample *sample)
{
    assert_in_range(sample->thread, 1, recording_thread_count(recording));
    assert_in_range(sample->stack, 0, recording_stack_count(recording));
    assert_in_range(sample->time_ns, 0, REC_NS_MAX);
}

static void check_wait(void *recording, const struct rec_wait *wait)
{
    assert_in_range(wait->end_ns, wait->start_ns, REC_NS_MAX);
    for (uint32_t i = 0; i < wait->holder_count; i++)
        assert_in_range(wait->holders[i].thread, rec_holder_has_thread(wait->holders[i].kind),
                        recording_thread_count(recording));
}

static void check_block(void *recording, const struct rec_block *block)
{
    assert_in_range(block->from_ns, block->start_ns, block->end_ns);
    assert_in_range(block->waker_thread, block->waker == REC_WAKER_THREAD,
                    recording_thread_count(recording));
    assert_in_range(MAX(block->stack, block->waker_stack), 0, recording_stack_count(recording));
}

TEST(forged_records_stay_in_range)
{
    g_autoptr(random_recording_t) made = random_recording_new(5, 2);
    g_autoptr(GRand) random = g_rand_new_with_seed(5);
    unsigned damaged = 0;
    for (int round = 0; round < 1000; round++) {
        auto_fd int fd = edited_copy(made->fd, scramble, random);
        g_autoptr(recording_t) recording = recording_open(fd, "x.rec", NULL);
        if (!recording)
            continue;
        g_ptr_array_unref(transcribe(recording));
        recording_visit(
            recording,
            &(struct rec_visitor){.sample = check_sample, .wait = check_wait, .block = check_block},
            recording);
        damaged += recording_damage(recording) != NULL;
    }
    assert_true(damaged > 500);
}

TEST(a_newer_format_is_refused_by_name)
{
    g_autoptr(random_recording_t) made = random_recording_new(6, 1);
    uint32_t preamble[PREAMBLE_BYTES / 4];
    assert_int_equal(pread(made->fd, preamble, sizeof(preamble), 0), sizeof(preamble));
    preamble[6] = GUINT32_TO_LE(FORMAT_VERSION + 1);
    preamble[7] = GUINT32_TO_LE(crc32(0, (const Bytef *)preamble, sizeof(preamble) - 4));
    assert_int_equal(pwrite(made->fd, preamble, sizeof(preamble), 0), sizeof(preamble));
    g_autoptr(GError) error = NULL;
    assert_null(recording_open(made->fd, "x.rec", &error));
    assert_int_equal(error->code, ENOTSUP);
    assert_contains(error->message, "x.rec is a newer recording");
}

static void check_folded_holders(void *visited, const struct rec_wait *wait)
{
    assert_int_equal(wait->holder_count, REC_HOLDERS_MAX);
    assert_int_equal(wait->holders[REC_HOLDERS_MAX - 1].kind, REC_HOLDER_OTHERS);
    assert_int_equal(wait->holders[REC_HOLDERS_MAX - 1].ns, 11);
    *(bool *)visited = true;
}

TEST(limits_hold)
{
    auto_fd int fd = memfd_create("recording", MFD_CLOEXEC);
    struct rec_writer *writer = rec_writer_new(fd, &plain_header);
    g_autofree char *name = g_strnfill(REC_STRING_MAX + 1, 'x');
    uint32_t thread = rec_writer_thread(writer, &(struct rec_thread){.name = name});
    uint32_t location = rec_writer_location(writer, &(struct rec_location){0});
    for (uint32_t stack = 0; stack <= REC_DEPTH_MAX;)
        stack = rec_writer_stack(writer, stack, location);
    struct rec_holder holders[REC_HOLDERS_MAX + 10];
    for (size_t i = 0; i < G_N_ELEMENTS(holders); i++)
        holders[i] = (struct rec_holder){REC_HOLDER_THREAD, thread, 1};
    rec_writer_wait(writer, &(struct rec_wait){.thread = thread,
                                               .holders = holders,
                                               .holder_count = G_N_ELEMENTS(holders)});
    assert_true(rec_writer_flush(writer, 2000, &no_health, NULL));
    rec_writer_free(writer);

    g_autoptr(recording_t) recording = open_readable(fd);
    bool visited = false;
    recording_visit(recording, &(struct rec_visitor){.wait = check_folded_holders}, &visited);
    assert_true(visited);
    assert_string_equal(recording_thread(recording, thread)->name, name + 1);
    assert_null(recording_damage(recording));
    g_ptr_array_unref(transcribe(recording));
    assert_int_equal(recording_stack_count(recording), REC_DEPTH_MAX);
    assert_contains(recording_damage(recording), "corrupt");
}

TEST(a_failed_flush_drops_events_but_not_definitions)
{
    auto_fd int fd = memfd_create("recording", MFD_CLOEXEC);
    auto_fd int target = open("/dev/full", O_WRONLY | O_CLOEXEC);
    struct rec_writer *writer = rec_writer_new(target, &plain_header);
    uint32_t thread = rec_writer_thread(writer, &(struct rec_thread){.pid = 7});
    rec_writer_sample(writer, &(struct rec_sample){.time_ns = 1500, .thread = thread});
    assert_false(rec_writer_flush(writer, 2000, &no_health, NULL));
    assert_int_equal(dup2(fd, target), target);
    rec_writer_sample(writer, &(struct rec_sample){.time_ns = 2500, .thread = thread});
    assert_true(rec_writer_flush(writer, 3000, &no_health, NULL));
    rec_writer_free(writer);

    g_autoptr(recording_t) recording = open_readable(fd);
    g_autoptr(GPtrArray) lines = transcribe(recording);
    assert_int_equal(lines->len, 4);
    assert_string_equal(lines->pdata[1], "sample 2500 0 1 0 0 0");
    assert_int_equal(recording_thread(recording, thread)->pid, 7);
    assert_null(recording_damage(recording));
}

/* Users keep such files. Never write this one anew: add another beside it. */
TEST(version_1_still_opens)
{
    auto_fd int fd = open("tests/unit/recordings/version1.rec", O_RDONLY | O_CLOEXEC);
    g_autoptr(recording_t) recording = open_readable(fd);
    g_autoptr(GPtrArray) lines = transcribe(recording);
    g_ptr_array_add(lines, g_strdup(""));
    g_ptr_array_add(lines, NULL);
    g_autofree char *text = g_strjoinv("\n", (char **)lines->pdata);
    g_autofree char *expected = NULL;
    assert_true(g_file_get_contents("tests/unit/recordings/version1.txt", &expected, NULL, NULL));
    assert_string_equal(text, expected);
    assert_null(recording_damage(recording));
    assert_int_equal(recording_end_ns(recording), 102000000000);

    g_autoptr(json_object) health = json_object_new_object();
    health_to_json(recording_health(recording), health);
    json_object *samples = json_object_object_get(health, "samples");
    assert_int_equal(json_get_int(samples, "total"), 4);
    assert_int_equal(json_get_int(samples, "missed"), 1);
    assert_int_equal(json_get_int(samples, "truncated"), 1);
    assert_int_equal(json_get_int(samples, "lost"), 5);
    assert_int_equal(json_get_int(json_object_object_get(samples, "lost_by_cause"), "ring_full"),
                     3);
    assert_int_equal(health_samples_lost(recording_health(recording)), 5);
    assert_int_equal(health_sched_lost(recording_health(recording)), 70);
}

TEST(every_counter_is_documented)
{
    g_autofree char *page = NULL;
    assert_true(g_file_get_contents("docs/files.md", &page, NULL, NULL));
    for (int i = 0; i < HEALTH_COUNTER_COUNT; i++)
        assert_non_null(strstr(page, health_name(i)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_written_is_read),
        cmocka_unit_test(a_truncated_recording_says_so_and_gives_its_whole_flushes),
        cmocka_unit_test(a_flush_in_progress_is_unseen_and_no_damage),
        cmocka_unit_test(every_corrupt_byte_is_named_and_invents_nothing),
        cmocka_unit_test(unknown_chunks_and_trailing_fields_are_skipped),
        cmocka_unit_test(counters_are_matched_by_name),
        cmocka_unit_test(forged_records_stay_in_range),
        cmocka_unit_test(a_newer_format_is_refused_by_name),
        cmocka_unit_test(limits_hold),
        cmocka_unit_test(a_failed_flush_drops_events_but_not_definitions),
        cmocka_unit_test(version_1_still_opens),
        cmocka_unit_test(every_counter_is_documented),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
