#include "recording/writer.h"

#include <errno.h>
#include <unistd.h>

#include "base/error.h"
#include "base/intern.h"
#include "recording/chunk.h"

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
    put_number(out, header->sched);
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
    g_string_free(writer->header, true);
    g_string_free(writer->record, true);
    g_string_free(writer->full_chunks, true);
    g_free(writer);
}

void rec_writer_attach(struct rec_writer *writer, int fd)
{
    writer->fd = fd;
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
    return end_definition(writer, CHUNK_THREADS);
}

uint32_t rec_writer_module(struct rec_writer *writer, const struct rec_module *module)
{
    GString *out = begin_record(writer);
    put_number(out, module->code);
    put_string(out, module->path);
    put_string(out, module->build_id);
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

void rec_writer_sample(struct rec_writer *writer, const struct rec_sample *sample)
{
    struct event_chunk *chunk = chunk_of(writer, CHUNK_SAMPLES);
    GString *out = begin_event(writer, CHUNK_SAMPLES, sample->time_ns);
    put_signed(out, sample->weight_ns - chunk->weight_ns);
    chunk->weight_ns = sample->weight_ns;
    put_number(out, sample->truncated ? SAMPLE_TRUNCATED : 0);
    put_number(out, sample->cpu);
    put_number(out, sample->thread);
    put_number(out, sample->stack);
    end_event(writer, CHUNK_SAMPLES);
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
    end_event(writer, CHUNK_ACTIVITIES);
}

static void put_holder(GString *out, const struct rec_holder *holder)
{
    put_number(out, holder->kind);
    put_number(out, holder->thread);
    put_number(out, holder->ns);
}

void rec_writer_wait(struct rec_writer *writer, const struct rec_wait *wait)
{
    GString *out = begin_event(writer, CHUNK_WAITS, wait->start_ns);
    put_number(out, wait->end_ns - wait->start_ns);
    put_number(out, wait->thread);
    put_number(out, wait->cpu);
    put_number(out, MIN(wait->holder_count, REC_HOLDERS_MAX));
    uint32_t listed =
        wait->holder_count <= REC_HOLDERS_MAX ? wait->holder_count : REC_HOLDERS_MAX - 1;
    for (uint32_t i = 0; i < listed; i++)
        put_holder(out, &wait->holders[i]);
    struct rec_holder others = {.kind = REC_HOLDER_OTHERS};
    for (uint32_t i = listed; i < wait->holder_count; i++)
        others.ns += wait->holders[i].ns;
    if (listed < wait->holder_count)
        put_holder(out, &others);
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

static void append_events(struct rec_writer *writer, GString *out)
{
    for (enum chunk_type type = CHUNK_SAMPLES; type <= CHUNK_REMARKS; type++)
        close_event_chunk(writer, type);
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

bool rec_writer_flush(struct rec_writer *writer, uint64_t until_ns, const struct health *health,
                      GError **error)
{
    g_autoptr(GString) out = g_string_new(NULL);
    if (!writer->length) {
        preamble_append(out, (struct seal){0});
        chunk_append(out, CHUNK_HEADER, writer->header);
    }
    for (enum chunk_type type = CHUNK_STRINGS; type <= CHUNK_STACKS; type++)
        append_new_definitions(writer, out, type);
    append_events(writer, out);
    append_mark(writer, out, until_ns, health);

    if (!write_at(writer->fd, out, writer->length)) {
        int cause = errno;
        /* A remnant that cannot be cut off has no mark, so no reader takes it. */
        G_GNUC_UNUSED int ignored = ftruncate(writer->fd, (off_t)writer->length);
        return fail(error, cause, "cannot write the recording: %s", g_strerror(cause));
    }
    writer->length += out->len;
    for (int kind = 0; kind < DEFINITION_KINDS; kind++)
        writer->definitions[kind].written = intern_count(writer->definitions[kind].records);
    return true;
}
