#include "random_recording.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "recording/event_log.h"
#include "recording/wait_histogram.h"
#include "transcript.h"

struct generator {
    GRand *random;
    GStringChunk *strings;
    struct rec_writer *writer;
    GPtrArray *lines;
    uint32_t thread, stack; /* the latest */
    uint64_t event_ns;
};

static uint32_t below(struct generator *from, uint32_t limit)
{
    return g_rand_int(from->random) % limit;
}

/* Every length up to bits is as likely as any other. */
static uint64_t number(struct generator *from, unsigned bits)
{
    uint64_t high = g_rand_int(from->random);
    return (high << 32 | g_rand_int(from->random)) >> (64 - bits) >> below(from, bits);
}

static int64_t signed_number(struct generator *from, unsigned bits)
{
    int64_t magnitude = (int64_t)number(from, bits);
    return below(from, 2) ? magnitude : -magnitude;
}

static const char *text(struct generator *from)
{
    char bytes[8];
    uint32_t size = below(from, sizeof(bytes));
    for (uint32_t i = 0; i < size; i++)
        bytes[i] = (char)(1 + below(from, 255));
    return g_string_chunk_insert_len(from->strings, bytes, size);
}

static const char *text_or_none(struct generator *from)
{
    return below(from, 3) ? text(from) : NULL;
}

static void add_thread(struct generator *from)
{
    struct rec_cgroup cgroup = {text_or_none(from), text_or_none(from), text_or_none(from),
                                text_or_none(from), text_or_none(from), text_or_none(from),
                                text_or_none(from)};
    struct rec_thread thread = {number(from, 32),
                                number(from, 32),
                                number(from, 32),
                                rec_writer_cgroup(from->writer, &cgroup),
                                number(from, 64),
                                number(from, 64),
                                text_or_none(from),
                                text_or_none(from),
                                (int32_t)signed_number(from, 31),
                                false};
    from->thread = rec_writer_thread(from->writer, &thread);
    assert_int_equal(rec_writer_cgroup(from->writer, &cgroup), thread.cgroup);
    assert_int_equal(rec_writer_thread(from->writer, &thread), from->thread);
    transcribe_cgroup(from->lines, thread.cgroup, &cgroup);
    transcribe_thread(from->lines, from->thread, &thread);
}

static void add_stack(struct generator *from)
{
    struct rec_module module = {below(from, 4), text_or_none(from), text_or_none(from), false, 0};
    struct source_frame frames[] = {{text(from), text_or_none(from), number(from, 32)},
                                    {text(from), text_or_none(from), number(from, 32)}};
    struct rec_location location = {rec_writer_module(from->writer, &module), number(from, 64),
                                    number(from, 64), frames, below(from, 3)};
    struct rec_stack stack = {below(from, from->stack + 1),
                              rec_writer_location(from->writer, &location)};
    from->stack = rec_writer_stack(from->writer, stack.caller, stack.location);
    assert_int_equal(rec_writer_location(from->writer, &location), stack.location);
    assert_int_equal(rec_writer_stack(from->writer, stack.caller, stack.location), from->stack);
    transcribe_module(from->lines, location.module, &module);
    transcribe_location(from->lines, stack.location, &location);
    transcribe_stack(from->lines, from->stack, &stack);
}

static uint64_t time_before(struct generator *from, uint64_t later_ns)
{
    uint64_t time_ns = number(from, 61);
    return MIN(time_ns, later_ns);
}

static struct rec_holder holder(struct generator *from)
{
    enum rec_holder_kind kind = below(from, REC_HOLDER_KINDS);
    return (struct rec_holder){kind, rec_holder_has_thread(kind) ? from->thread : 0,
                               number(from, 62)};
}

static void add_thread_events(struct generator *from)
{
    uint32_t thread = 1 + below(from, from->thread);
    uint64_t start_ns = number(from, 61);
    uint64_t end_ns = start_ns + number(from, 61);
    struct rec_sample sample = {
        start_ns,      number(from, 32), thread, number(from, 16), below(from, from->stack + 1),
        below(from, 2)};
    rec_writer_sample(from->writer, &sample);
    transcribe_event.sample(from->lines, &sample);
    rec_writer_extra_sample(from->writer, &sample);
    transcribe_event.extra_sample(from->lines, &sample);

    struct rec_holder holders[] = {holder(from), holder(from)};
    struct rec_bucket buckets[] = {{below(from, WAIT_BUCKETS), number(from, 32)},
                                   {below(from, WAIT_BUCKETS), number(from, 32)}};
    struct rec_activity activity = {thread,
                                    start_ns,
                                    end_ns,
                                    number(from, 62),
                                    number(from, 62),
                                    number(from, 62),
                                    number(from, 62),
                                    number(from, 32),
                                    number(from, 32),
                                    number(from, 32),
                                    number(from, 62),
                                    buckets,
                                    below(from, 3),
                                    number(from, 62),
                                    holders,
                                    below(from, 3),
                                    number(from, 32),
                                    number(from, 32),
                                    below(from, REC_EXITED + 1),
                                    time_before(from, end_ns)};
    rec_writer_activity(from->writer, &activity);
    transcribe_event.activity(from->lines, &activity);

    struct rec_wait wait = {thread, number(from, 16), start_ns, end_ns, holders, below(from, 3)};
    rec_writer_wait(from->writer, &wait);
    transcribe_event.wait(from->lines, &wait);

    struct rec_remark remark = {thread, text(from)};
    rec_writer_remark(from->writer, &remark);
    transcribe_event.remark(from->lines, &remark);
}

static void add_block(struct generator *from)
{
    uint64_t from_ns = number(from, 61);
    struct rec_block block = {1 + below(from, from->thread),
                              below(from, from->stack + 1),
                              below(from, 2),
                              below(from, 2),
                              below(from, 2),
                              time_before(from, from_ns),
                              from_ns,
                              from_ns + number(from, 61),
                              number(from, 62),
                              below(from, REC_WAKER_OUTSIDE + 1),
                              from->thread,
                              below(from, from->stack + 1),
                              below(from, 2)};
    rec_writer_block(from->writer, &block);
    transcribe_event.block(from->lines, &block);
}

static void add_sched_event(struct generator *from)
{
    from->event_ns += number(from, 30) << EVENT_TIME_SHIFT;
    struct rec_event event = {from->event_ns,
                              number(from, 16),
                              below(from, REC_EVENT_GAP + 1),
                              from->thread,
                              below(from, 2),
                              below(from, REC_EXITED + 1),
                              0};
    if (event_has_target(event.kind))
        event.target_cpu = number(from, 16);
    rec_writer_event(from->writer, &event);
    transcribe_event.event(from->lines, &event);
}

static void add_cpu_events(struct generator *from)
{
    uint64_t start_ns = number(from, 61);
    uint64_t end_ns = start_ns + number(from, 61);
    struct rec_cpu_activity activity = {number(from, 16), start_ns,         end_ns,
                                        number(from, 62), number(from, 62), number(from, 62),
                                        number(from, 62), number(from, 32)};
    rec_writer_cpu_activity(from->writer, &activity);
    transcribe_event.cpu_activity(from->lines, &activity);

    struct rec_gap gap = {number(from, 16), start_ns, end_ns};
    rec_writer_gap(from->writer, &gap);
    transcribe_event.gap(from->lines, &gap);

    struct rec_steal steal = {number(from, 16), start_ns, end_ns, number(from, 62)};
    rec_writer_steal(from->writer, &steal);
    transcribe_event.steal(from->lines, &steal);

    struct rec_traced traced = {start_ns, end_ns};
    rec_writer_traced(from->writer, &traced);
    transcribe_event.traced(from->lines, &traced);
}

static uint64_t begin(struct generator *from, int fd)
{
    struct rec_cpu cpu = {number(from, 16), number(from, 32), number(from, 32), number(from, 32)};
    struct rec_header header = {text_or_none(from),
                                text_or_none(from),
                                text_or_none(from),
                                text_or_none(from),
                                number(from, 60),
                                signed_number(from, 62),
                                signed_number(from, 62),
                                1 + below(from, 9999),
                                below(from, 2),
                                &cpu,
                                below(from, 2),
                                below(from, 2),
                                false};
    from->writer = rec_writer_new(fd, &header);
    transcribe_header(from->lines, &header);
    return header.start_ns;
}

struct random_recording *random_recording_new(uint32_t seed, unsigned steps_per_flush)
{
    struct random_recording *made = g_new0(struct random_recording, 1);
    made->fd = memfd_create("recording", MFD_CLOEXEC);
    made->lines = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(GStringChunk) strings = g_string_chunk_new(4096);
    struct generator from = {.random = random, .strings = strings, .lines = made->lines};

    uint64_t until_ns = begin(&from, made->fd);
    for (int flush = 0; flush < RANDOM_FLUSHES; flush++) {
        for (unsigned step = 0; step < steps_per_flush; step++) {
            add_thread(&from);
            add_stack(&from);
            add_thread_events(&from);
            add_block(&from);
            add_cpu_events(&from);
            add_sched_event(&from);
        }
        for (int i = 0; i < HEALTH_COUNTER_COUNT; i++)
            made->flushes[flush].health.count[i] = number(&from, 64);
        until_ns += 1 + number(&from, 40);
        assert_true(rec_writer_flush(from.writer, until_ns, &made->flushes[flush].health, NULL));
        made->flushes[flush].until_ns = until_ns;
        made->flushes[flush].line_count = made->lines->len;
        made->flushes[flush].length = lseek(made->fd, 0, SEEK_END);
    }
    rec_writer_free(from.writer);
    return made;
}

void random_recording_free(struct random_recording *made)
{
    close(made->fd);
    g_ptr_array_unref(made->lines);
    g_free(made);
}
