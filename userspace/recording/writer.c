#include "recording/writer.h"

#include <errno.h>
#include <unistd.h>

#include "base/error.h"
#include "base/intern.h"
#include "recording/chunk.h"
#include "recording/event_log.h"

enum {
    CHUNK_TARGET_BYTES = 64 << 10
};

/* Keys are encoded records (stacks apart), so those not yet written need no buffer of their own. */
struct definition_table {
    struct intern *records;
    uint32_t written;
};

/* The chunk of one kind of event that is being filled, and what its next record is relative to. */
struct event_chunk {
    GString *payload;
    uint64_t time_ns, weight_ns;
};

struct rec_writer {
    int fd;
    uint64_t length;     /* of the file, as last flushed */
    uint64_t flushed_ns; /* by the last flush, even if it failed */
    GString *header;
    GString *record;      /* the one being encoded */
    GString *full_chunks; /* of events; they wait for their definitions to be written */
    struct definition_table definitions[DEFINITION_KINDS];
    struct event_chunk events[EVENT_KINDS];
    struct event_log sched_events;
};

static GString *encode_header(const struct rec_header *header)
{
    GString *out = g_string_new(NULL);
    put_string(out, header->host);
    put_string(out, header->boot_id);
    put_string(out, header->kernel);
    put_string(out, header->architecture);
    put_number(out, header->start_ns);
    put_signed(out, header->realtime_offset_ns);
    put_signed(out, header->boottime_offset_ns);
    put_number(out, header->hz);
    put_number(out, (header->sched ? HEADER_SCHED : 0) | (header->offcpu ? HEADER_OFFCPU : 0) |
                        (header->partial ? HEADER_PARTIAL : 0));
    put_number(out, header->cpu_count);
    for (uint32_t i = 0; i < header->cpu_count; i++) {
        put_number(out, header->cpus[i].cpu);
        put_number(out, header->cpus[i].core);
        put_number(out, header->cpus[i].package);
        put_number(out, header->cpus[i].node);
    }
    put_number(out, HEALTH_COUNTER_COUNT);
    for (int i = 0; i < HEALTH_COUNTER_COUNT; i++)
        put_string(out, health_name(i));
    return out;
}

struct rec_writer *rec_writer_new(int fd, const struct rec_header *header)
{
    struct rec_writer *writer = g_new0(struct rec_writer, 1);
    writer->fd = fd;
    writer->flushed_ns = header->start_ns;
    writer->header = encode_header(header);
    writer->record = g_string_new(NULL);
    writer->full_chunks = g_string_new(NULL);
    for (int kind = 0; kind < DEFINITION_KINDS; kind++)
        writer->definitions[kind].records = intern_new(
            CHUNK_STRINGS + kind == CHUNK_STACKS ? sizeof(struct rec_stack) : INTERN_ANY_SIZE);
    for (int kind = 0; kind < EVENT_KINDS; kind++)
        writer->events[kind].payload = g_string_new(NULL);
    event_log_init(&writer->sched_events);
    return writer;
}

void rec_writer_free(struct rec_writer *writer)
{
    if (!writer)
        return;
    for (int kind = 0; kind < DEFINITION_KINDS; kind++)
        intern_free(writer->definitions[kind].records);
    for (int kind = 0; kind < EVENT_KINDS; kind++)
        g_string_free(writer->events[kind].payload, true);
    event_log_clear(&writer->sched_events);
    g_string_free(writer->header, true);
    g_string_free(writer->record, true);
    g_string_free(writer->full_chunks, true);
    g_free(writer);
}

uint64_t rec_writer_memory_bytes(const struct rec_writer *writer)
{
    uint64_t bytes = sizeof(*writer) + writer->header->allocated_len +
                     writer->record->allocated_len + writer->full_chunks->allocated_len;
    for (int kind = 0; kind < DEFINITION_KINDS; kind++)
        bytes += intern_memory_bytes(writer->definitions[kind].records);
    for (int kind = 0; kind < EVENT_KINDS; kind++)
        bytes += writer->events[kind].payload->allocated_len;
    return bytes;
}

static GString *begin_record(struct rec_writer *writer)
{
    return g_string_truncate(writer->record, 0);
}

static struct intern *table_of(struct rec_writer *writer, enum chunk_type type)
{
    return writer->definitions[type - CHUNK_STRINGS].records;
}

static uint32_t end_definition(struct rec_writer *writer, enum chunk_type type)
{
    return intern_add_sized(table_of(writer, type), writer->record->str, writer->record->len);
}

static uint32_t define_string(struct rec_writer *writer, const char *text)
{
    if (!text)
        return 0;
    put_string(begin_record(writer), text);
    return end_definition(writer, CHUNK_STRINGS);
}

uint32_t rec_writer_cgroup(struct rec_writer *writer, const struct rec_cgroup *cgroup)
{
    GString *out = begin_record(writer);
    put_string(out, cgroup->path);
    put_string(out, cgroup->unit);
    put_string(out, cgroup->container_id);
    put_string(out, cgroup->container_name);
    put_string(out, cgroup->pod_uid);
    put_string(out, cgroup->pod_name);
    put_string(out, cgroup->pod_namespace);
    return end_definition(writer, CHUNK_CGROUPS);
}

uint32_t rec_writer_thread(struct rec_writer *writer, const struct rec_thread *thread)
{
    GString *out = begin_record(writer);
    put_number(out, thread->pid);
    put_number(out, thread->tid);
    put_number(out, thread->parent_pid);
    put_number(out, thread->cgroup);
    put_number(out, thread->process_start_ns);
    put_signed(out, thread->start_ns - thread->process_start_ns);
    put_string(out, thread->process_name);
    put_string(out, thread->name);
    put_signed(out, (int64_t)thread->priority);
    if (thread->bystander)
        put_number(out, THREAD_BYSTANDER);
    return end_definition(writer, CHUNK_THREADS);
}

uint32_t rec_writer_module(struct rec_writer *writer, const struct rec_module *module)
{
    GString *out = begin_record(writer);
    put_number(out, module->code);
    put_string(out, module->path);
    put_string(out, module->build_id);
    if (module->has_shift) {
        put_number(out, 1);
        put_signed(out, module->shift);
    }
    return end_definition(writer, CHUNK_MODULES);
}

uint32_t rec_writer_location(struct rec_writer *writer, const struct rec_location *location)
{
    uint32_t count = MIN(location->frame_count, REC_FRAMES_MAX);
    uint32_t functions[REC_FRAMES_MAX];
    uint32_t files[REC_FRAMES_MAX];
    for (uint32_t i = 0; i < count; i++) {
        functions[i] = define_string(writer, location->frames[i].function);
        files[i] = define_string(writer, location->frames[i].file);
    }

    GString *out = begin_record(writer);
    put_number(out, location->module);
    put_number(out, location->function_offset);
    put_signed(out, location->offset - location->function_offset);
    put_number(out, count);
    for (uint32_t i = 0; i < count; i++) {
        put_number(out, functions[i]);
        put_number(out, files[i]);
        put_number(out, location->frames[i].line);
    }
    return end_definition(writer, CHUNK_LOCATIONS);
}

uint32_t rec_writer_stack(struct rec_writer *writer, uint32_t caller, uint32_t location)
{
    return intern_add(table_of(writer, CHUNK_STACKS), &(struct rec_stack){caller, location});
}

static struct event_chunk *chunk_of(struct rec_writer *writer, enum chunk_type type)
{
    return &writer->events[type - CHUNK_SAMPLES];
}

static void close_event_chunk(struct rec_writer *writer, enum chunk_type type)
{
    struct event_chunk *chunk = chunk_of(writer, type);
    if (chunk->payload->len)
        chunk_append(writer->full_chunks, type, chunk->payload);
    *chunk = (struct event_chunk){.payload = g_string_truncate(chunk->payload, 0)};
}

static GString *begin_event(struct rec_writer *writer, enum chunk_type type, uint64_t time_ns)
{
    struct event_chunk *chunk = chunk_of(writer, type);
    put_signed(begin_record(writer), time_ns - chunk->time_ns);
    chunk->time_ns = time_ns;
    return writer->record;
}

static void end_event(struct rec_writer *writer, enum chunk_type type)
{
    GString *payload = chunk_of(writer, type)->payload;
    put_record(payload, writer->record->str, writer->record->len);
    if (payload->len >= CHUNK_TARGET_BYTES)
        close_event_chunk(writer, type);
}

static void add_sample(struct rec_writer *writer, enum chunk_type type,
                       const struct rec_sample *sample)
{
    struct event_chunk *chunk = chunk_of(writer, type);
    GString *out = begin_event(writer, type, sample->time_ns);
    put_signed(out, sample->weight_ns - chunk->weight_ns);
    chunk->weight_ns = sample->weight_ns;
    put_number(out, sample->truncated ? SAMPLE_TRUNCATED : 0);
    put_number(out, sample->cpu);
    put_number(out, sample->thread);
    put_number(out, sample->stack);
    end_event(writer, type);
}

void rec_writer_sample(struct rec_writer *writer, const struct rec_sample *sample)
{
    add_sample(writer, CHUNK_SAMPLES, sample);
}

void rec_writer_extra_sample(struct rec_writer *writer, const struct rec_sample *sample)
{
    add_sample(writer, CHUNK_EXTRA_SAMPLES, sample);
}

static void put_holder(GString *out, const struct rec_holder *holder)
{
    put_number(out, holder->kind);
    put_number(out, holder->thread);
    put_number(out, holder->ns);
}

static void put_holders(GString *out, const struct rec_holder *holders, uint32_t count)
{
    put_number(out, MIN(count, REC_HOLDERS_MAX));
    uint32_t listed = count <= REC_HOLDERS_MAX ? count : REC_HOLDERS_MAX - 1;
    for (uint32_t i = 0; i < listed; i++)
        put_holder(out, &holders[i]);
    struct rec_holder others = {.kind = REC_HOLDER_OTHERS};
    for (uint32_t i = listed; i < count; i++)
        others.ns += holders[i].ns;
    if (listed < count)
        put_holder(out, &others);
}

/* As the distance back from a later time, plus 1; and 0 for 0, which stands for unknown. */
static void put_earlier_time(GString *out, uint64_t time_ns, uint64_t later_ns)
{
    put_number(out, time_ns ? later_ns - MIN(time_ns, later_ns) + 1 : 0);
}

void rec_writer_activity(struct rec_writer *writer, const struct rec_activity *activity)
{
    GString *out = begin_event(writer, CHUNK_ACTIVITIES, activity->start_ns);
    put_number(out, activity->end_ns - activity->start_ns);
    put_number(out, activity->thread);
    put_number(out, activity->run_ns);
    put_number(out, activity->wait_ns);
    put_number(out, activity->unknown_ns);
    /* The fourth duration follows from the others, and its digits would not compress. */
    put_signed(out, activity->end_ns - activity->start_ns - activity->run_ns - activity->wait_ns -
                        activity->unknown_ns - activity->blocked_ns);
    put_number(out, activity->switches);
    put_number(out, activity->preemptions);
    put_number(out, activity->migrations);
    put_number(out, activity->longest_wait_ns);
    put_number(out, activity->bucket_count);
    for (uint32_t i = 0; i < activity->bucket_count; i++) {
        put_number(out, activity->buckets[i].bucket);
        put_number(out, activity->buckets[i].count);
    }
    put_number(out, activity->uninterruptible_ns);
    put_holders(out, activity->holders, activity->holder_count);
    put_number(out, activity->quota_us);
    put_number(out, activity->quota_period_us);
    put_number(out, activity->state);
    put_earlier_time(out, activity->state_since_ns, activity->end_ns);
    end_event(writer, CHUNK_ACTIVITIES);
}

void rec_writer_wait(struct rec_writer *writer, const struct rec_wait *wait)
{
    GString *out = begin_event(writer, CHUNK_WAITS, wait->start_ns);
    put_number(out, wait->end_ns - wait->start_ns);
    put_number(out, wait->thread);
    put_number(out, wait->cpu);
    put_holders(out, wait->holders, wait->holder_count);
    end_event(writer, CHUNK_WAITS);
}

void rec_writer_cpu_activity(struct rec_writer *writer, const struct rec_cpu_activity *activity)
{
    GString *out = begin_event(writer, CHUNK_CPU_ACTIVITIES, activity->start_ns);
    put_number(out, activity->end_ns - activity->start_ns);
    put_number(out, activity->cpu);
    put_number(out, activity->busy_ns);
    put_number(out, activity->outside_ns);
    put_number(out, activity->idle_ns);
    put_number(out, activity->unknown_ns);
    put_number(out, activity->switches);
    end_event(writer, CHUNK_CPU_ACTIVITIES);
}

void rec_writer_gap(struct rec_writer *writer, const struct rec_gap *gap)
{
    GString *out = begin_event(writer, CHUNK_GAPS, gap->start_ns);
    put_number(out, gap->end_ns - gap->start_ns);
    put_number(out, gap->cpu);
    end_event(writer, CHUNK_GAPS);
}

void rec_writer_remark(struct rec_writer *writer, const struct rec_remark *remark)
{
    GString *out = begin_record(writer);
    put_number(out, remark->thread);
    put_string(out, remark->text);
    end_event(writer, CHUNK_REMARKS);
}

void rec_writer_block(struct rec_writer *writer, const struct rec_block *block)
{
    GString *out = begin_event(writer, CHUNK_BLOCKS, block->from_ns);
    put_number(out, block->end_ns - block->from_ns);
    put_earlier_time(out, block->start_ns, block->from_ns);
    put_number(out, (block->truncated ? BLOCK_TRUNCATED : 0) |
                        (block->uninterruptible ? BLOCK_UNINTERRUPTIBLE : 0) |
                        (block->ongoing ? BLOCK_ONGOING : 0) |
                        (block->waker_truncated ? BLOCK_WAKER_TRUNCATED : 0));
    put_number(out, block->thread);
    put_number(out, block->stack);
    put_number(out, block->weight_ns);
    put_number(out, block->waker);
    put_number(out, block->waker_thread);
    put_number(out, block->waker_stack);
    end_event(writer, CHUNK_BLOCKS);
}

void rec_writer_steal(struct rec_writer *writer, const struct rec_steal *steal)
{
    GString *out = begin_event(writer, CHUNK_STEALS, steal->start_ns);
    put_number(out, steal->end_ns - steal->start_ns);
    put_number(out, steal->cpu);
    put_number(out, steal->ns);
    end_event(writer, CHUNK_STEALS);
}

void rec_writer_traced(struct rec_writer *writer, const struct rec_traced *traced)
{
    put_number(begin_event(writer, CHUNK_TRACED, traced->start_ns),
               traced->end_ns - traced->start_ns);
    end_event(writer, CHUNK_TRACED);
}

static void close_sched_events(struct rec_writer *writer)
{
    struct event_log *log = &writer->sched_events;
    if (!log->details->len)
        return;
    GString *payload = begin_record(writer);
    put_record(payload, log->times->str, log->times->len);
    put_record(payload, log->details->str, log->details->len);
    chunk_append(writer->full_chunks, CHUNK_SCHED_EVENTS, payload);
    event_log_clear(log);
    event_log_init(log);
}

void rec_writer_event(struct rec_writer *writer, const struct rec_event *event)
{
    event_log_add(&writer->sched_events, event);
    if (writer->sched_events.details->len >= CHUNK_TARGET_BYTES)
        close_sched_events(writer);
}

static void put_definition(struct rec_writer *writer, GString *payload, enum chunk_type type,
                           uint32_t number)
{
    const struct intern *table = table_of(writer, type);
    if (type != CHUNK_STACKS) {
        put_record(payload, intern_key(table, number), intern_key_size(table, number));
        return;
    }
    const struct rec_stack *stack = intern_key(table, number);
    GString *out = begin_record(writer);
    put_number(out, number - stack->caller);
    put_number(out, stack->location);
    put_record(payload, out->str, out->len);
}

static void append_new_definitions(struct rec_writer *writer, GString *out, enum chunk_type type)
{
    g_autoptr(GString) payload = g_string_new(NULL);
    uint32_t count = intern_count(table_of(writer, type));
    for (uint32_t next = writer->definitions[type - CHUNK_STRINGS].written + 1; next <= count;) {
        put_number(g_string_truncate(payload, 0), next);
        while (next <= count && payload->len < CHUNK_TARGET_BYTES)
            put_definition(writer, payload, type, next++);
        chunk_append(out, type, payload);
    }
}

void rec_writer_put_definitions(struct rec_writer *writer, GString *out)
{
    g_autoptr(GString) payload = g_string_new(NULL);
    for (enum chunk_type type = CHUNK_STRINGS; type <= CHUNK_STACKS; type++) {
        put_number(g_string_truncate(payload, 0), 1);
        for (uint32_t number = 1; number <= intern_count(table_of(writer, type)); number++)
            put_definition(writer, payload, type, number);
        put_record(out, payload->str, payload->len);
    }
}

void rec_writer_put_events(struct rec_writer *writer, GString *out)
{
    for (enum chunk_type type = CHUNK_SAMPLES; type < CHUNK_SAMPLES + EVENT_KINDS; type++)
        close_event_chunk(writer, type);
    close_sched_events(writer);
    g_string_append_len(out, writer->full_chunks->str, (gssize)writer->full_chunks->len);
    g_string_free(writer->full_chunks, true);
    writer->full_chunks = g_string_new(NULL);
}

static void append_mark(struct rec_writer *writer, GString *out, uint64_t until_ns,
                        const struct health *health)
{
    GString *mark = begin_record(writer);
    put_number(mark, writer->flushed_ns);
    writer->flushed_ns = MAX(writer->flushed_ns, until_ns);
    put_number(mark, writer->flushed_ns);
    for (int i = 0; i < HEALTH_COUNTER_COUNT; i++)
        put_number(mark, health->count[i]);
    chunk_append(out, CHUNK_MARK, mark);
}

void rec_writer_skip(struct rec_writer *writer, uint64_t until_ns)
{
    writer->flushed_ns = MAX(writer->flushed_ns, until_ns);
}

static GString *encode_flush(struct rec_writer *writer, uint64_t until_ns,
                             const struct health *health)
{
    GString *out = g_string_new(NULL);
    if (!writer->length) {
        preamble_append(out, (struct seal){0});
        chunk_append(out, CHUNK_HEADER, writer->header);
    }
    for (enum chunk_type type = CHUNK_STRINGS; type <= CHUNK_STACKS; type++)
        append_new_definitions(writer, out, type);
    rec_writer_put_events(writer, out);
    append_mark(writer, out, until_ns, health);
    return out;
}

static void note_written(struct rec_writer *writer, const GString *flush)
{
    writer->length += flush->len;
    for (int kind = 0; kind < DEFINITION_KINDS; kind++)
        writer->definitions[kind].written = intern_count(writer->definitions[kind].records);
}

bool rec_writer_flush(struct rec_writer *writer, uint64_t until_ns, const struct health *health,
                      GError **error)
{
    g_autoptr(GString) out = encode_flush(writer, until_ns, health);
    if (!write_at(writer->fd, out, writer->length)) {
        int cause = errno;
        /* A remnant that cannot be cut off has no mark, so no reader takes it. */
        G_GNUC_UNUSED int ignored = ftruncate(writer->fd, (off_t)writer->length);
        return fail(error, cause, "cannot write the recording: %s", g_strerror(cause));
    }
    note_written(writer, out);
    return true;
}

GBytes *rec_writer_take_flush(struct rec_writer *writer, uint64_t until_ns,
                              const struct health *health)
{
    GString *out = encode_flush(writer, until_ns, health);
    note_written(writer, out);
    size_t size = out->len;
    return g_bytes_new_take(g_realloc(g_string_free(out, false), size), size);
}
