#include "recording/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/error.h"
#include "recording/events.h"
#include "recording/summary.h"

enum {
    COUNTERS_MAX = 4096,
    SUMMARY_BYTES_MAX = 128 << 20, /* decoded; past this, the samples are read instead */
};

struct recording {
    int fd;
    char *name, *damage;
    struct rec_header header;
    struct rec_cpu *cpus;
    /* For each count in a mark, its counter; HEALTH_COUNTER_COUNT if this release has none. */
    enum health_counter *counters;
    uint32_t counter_count;
    uint64_t body;          /* the offset of the chunk after the header */
    struct seal whole;      /* the part that is read: up to the last intact mark */
    uint64_t summaries_end; /* they follow the whole part; 0 if there are none to use */
    uint64_t end_ns;
    struct health health;
    GByteArray *buffer;
    GArray *chunks; /* those of the whole part, once a visit has listed them */
    struct definitions definitions;
    unsigned loaded;                              /* kinds of definition */
    struct rec_summary summaries[SUMMARY_GROUPS]; /* those that were read */
    uint64_t summary_bytes;
};

/* Keeps the first damage, since more of it tends to follow from that. */
G_GNUC_PRINTF(2, 3) static void note_damage(struct recording *recording, const char *format, ...)
{
    if (recording->damage)
        return;
    va_list arguments;
    va_start(arguments, format);
    recording->damage = g_strdup_vprintf(format, arguments);
    va_end(arguments);
}

static void note_corrupt(struct recording *recording, uint64_t offset)
{
    note_damage(recording, "%s is corrupt at byte %" PRIu64 "; only its intact parts were read",
                recording->name, offset);
}

static int64_t get_clock_offset(struct cursor *in)
{
    uint64_t raised = within(in, get_signed(in) + REC_NS_MAX, 0, 2 * REC_NS_MAX);
    return (int64_t)(raised - REC_NS_MAX);
}

static bool decode_header(struct recording *recording, struct cursor in)
{
    struct rec_header *header = &recording->header;
    GStringChunk *strings = recording->definitions.strings;
    header->host = get_string(&in, strings);
    header->boot_id = get_string(&in, strings);
    header->kernel = get_string(&in, strings);
    header->architecture = get_string(&in, strings);
    header->start_ns = get_ns(&in);
    header->realtime_offset_ns = get_clock_offset(&in);
    header->boottime_offset_ns = get_clock_offset(&in);
    header->hz = get_within(&in, 1, UINT32_MAX);
    uint64_t flags = get_number(&in);
    header->sched = flags & HEADER_SCHED;
    header->offcpu = flags & HEADER_OFFCPU;
    header->partial = flags & HEADER_PARTIAL;
    header->cpu_count = get_count(&in, REC_CPUS_MAX);
    header->cpus = recording->cpus = g_new(struct rec_cpu, header->cpu_count);
    for (uint32_t i = 0; i < header->cpu_count; i++) {
        recording->cpus[i].cpu = get_cpu(&in);
        recording->cpus[i].core = get_u32(&in);
        recording->cpus[i].package = get_u32(&in);
        recording->cpus[i].node = get_u32(&in);
    }
    recording->counter_count = get_count(&in, COUNTERS_MAX);
    recording->counters = g_new(enum health_counter, recording->counter_count);
    for (uint32_t i = 0; i < recording->counter_count; i++)
        recording->counters[i] = health_counter_named(get_string(&in, strings));
    return !in.bad;
}

static struct cursor load(struct recording *recording, const struct chunk *chunk)
{
    return chunk_load(recording->fd, chunk, recording->buffer);
}

static bool read_header(struct recording *recording, uint64_t size, GError **error)
{
    struct chunk chunk;
    enum chunk_state state = chunk_at(recording->fd, PREAMBLE_BYTES, size, &chunk);
    if (state == CHUNK_CUT_OFF)
        return fail(error, EBADMSG, "%s is truncated: it ends inside its header", recording->name);
    if (state == CHUNK_CORRUPT || chunk.type != CHUNK_HEADER ||
        !decode_header(recording, load(recording, &chunk)))
        return fail(error, EBADMSG, "%s is corrupt: its header is damaged", recording->name);
    recording->body = recording->whole.length = chunk.end;
    recording->end_ns = recording->header.start_ns;
    return true;
}

/* Its health is what was counted since the recording's start. */
static bool read_mark(struct recording *recording, const struct chunk *chunk, uint64_t earliest_ns,
                      struct rec_flush *mark)
{
    if (chunk->type != CHUNK_MARK)
        return false;
    struct cursor in = load(recording, chunk);
    uint64_t since_ns = within(&in, get_ns(&in), earliest_ns, REC_NS_MAX);
    uint64_t until_ns = within(&in, get_ns(&in), since_ns, REC_NS_MAX);
    struct health health = {0};
    for (uint32_t i = 0; i < recording->counter_count; i++) {
        uint64_t count = get_number(&in);
        if (recording->counters[i] < HEALTH_COUNTER_COUNT)
            health.count[recording->counters[i]] = count;
    }
    *mark = (struct rec_flush){since_ns, until_ns, health};
    return !in.bad;
}

/* Extends the whole part to this chunk, if it is an intact mark. */
static bool take_mark(struct recording *recording, const struct chunk *chunk)
{
    struct rec_flush mark;
    if (!read_mark(recording, chunk, recording->end_ns, &mark))
        return false;
    recording->whole = (struct seal){.length = chunk->end, .last_mark = chunk->offset};
    recording->end_ns = mark.until_ns;
    recording->health = mark.health;
    return true;
}

/* Reads the chunk at *offset, or the next one if it is corrupt, and moves past it. */
static bool next_chunk(struct recording *recording, uint64_t *offset, uint64_t limit,
                       struct chunk *chunk)
{
    enum chunk_state state;
    while ((state = chunk_at(recording->fd, *offset, limit, chunk)) == CHUNK_CORRUPT) {
        note_corrupt(recording, *offset);
        *offset = chunk_search(recording->fd, *offset, limit);
    }
    if (state == CHUNK_WHOLE)
        *offset = chunk->end;
    return state == CHUNK_WHOLE;
}

static void search_last_mark(struct recording *recording, uint64_t limit)
{
    struct chunk chunk;
    for (uint64_t offset = recording->body; next_chunk(recording, &offset, limit, &chunk);)
        if (chunk.type == CHUNK_MARK && !take_mark(recording, &chunk))
            note_corrupt(recording, chunk.offset);
}

static void follow_seal(struct recording *recording, struct seal seal, uint64_t size)
{
    if (size < seal.length)
        note_damage(recording,
                    "%s is truncated to %" PRIu64 " of its %" PRIu64
                    " bytes; only its start was read",
                    recording->name, size, seal.length);
    if (size > seal.length)
        note_damage(recording, "%s has %" PRIu64 " bytes after its end, which were not read",
                    recording->name, size - seal.length);

    struct chunk chunk;
    uint64_t limit = MIN(size, seal.length);
    if (chunk_at(recording->fd, seal.last_mark, limit, &chunk) == CHUNK_WHOLE &&
        take_mark(recording, &chunk)) {
        recording->summaries_end = size < seal.length ? 0 : seal.length;
        return;
    }
    note_corrupt(recording, seal.last_mark);
    search_last_mark(recording, limit);
}

struct recording *recording_open(int fd, const char *name, GError **error)
{
    struct seal seal;
    if (!preamble_read(fd, name, &seal, error))
        return NULL;
    /* The size comes second: a file that grew and was sealed meanwhile would seem truncated. */
    struct stat file;
    if (fstat(fd, &file) < 0) {
        fail(error, errno, "cannot read %s: %s", name, g_strerror(errno));
        return NULL;
    }

    g_autoptr(recording_t) recording = g_new0(struct recording, 1);
    recording->fd = fd;
    recording->name = g_strdup(name);
    recording->buffer = g_byte_array_new();
    definitions_init(&recording->definitions);
    if (!read_header(recording, file.st_size, error))
        return NULL;
    if (seal.length)
        follow_seal(recording, seal, file.st_size);
    else
        search_last_mark(recording, file.st_size);
    return g_steal_pointer(&recording);
}

static void clear_summary(struct rec_summary *summary)
{
    if (!summary->code)
        return;
    definitions_clear(&summary->code->definitions);
    g_clear_pointer(&summary->code, g_free);
    g_array_unref(summary->sums);
}

void recording_free(struct recording *recording)
{
    if (!recording)
        return;
    for (unsigned group = 0; group < SUMMARY_GROUPS; group++)
        clear_summary(&recording->summaries[group]);
    definitions_clear(&recording->definitions);
    g_clear_pointer(&recording->chunks, g_array_unref);
    g_byte_array_unref(recording->buffer);
    g_free(recording->counters);
    g_free(recording->cpus);
    g_free(recording->damage);
    g_free(recording->name);
    g_free(recording);
}

static bool seal_with(struct recording *recording, const GString *summaries, GError **error)
{
    struct seal seal = recording->whole;
    if (!seal.last_mark)
        return fail(error, ENODATA, "cannot finish %s: it has no whole flush", recording->name);
    recording->summaries_end = 0;
    if (summaries && write_at(recording->fd, summaries, seal.length))
        seal.length += summaries->len;
    g_autoptr(GString) preamble = g_string_new(NULL);
    preamble_append(preamble, seal);
    if (ftruncate(recording->fd, (off_t)seal.length) < 0 || !write_at(recording->fd, preamble, 0))
        return fail(error, errno, "cannot finish %s: %s", recording->name, g_strerror(errno));
    return true;
}

bool recording_seal(struct recording *recording, GError **error)
{
    return seal_with(recording, NULL, error);
}

bool recording_seal_summed(struct recording *recording, GError **error)
{
    g_autoptr(GString) summaries = g_string_new(NULL);
    summaries_append(recording, summaries);
    return seal_with(recording, summaries, error);
}

bool recording_append(const struct recording *recording, GString *chunks,
                      const struct health *health, GError **error)
{
    if (recording->summaries_end)
        return true;
    g_autoptr(GString) mark = g_string_new(NULL);
    put_number(mark, recording->end_ns);
    put_number(mark, recording->end_ns);
    for (uint32_t i = 0; i < recording->counter_count; i++) {
        enum health_counter counter = recording->counters[i];
        put_number(mark, counter < HEALTH_COUNTER_COUNT ? health->count[counter] : 0);
    }
    chunk_append(chunks, CHUNK_MARK, mark);
    return (ftruncate(recording->fd, (off_t)recording->whole.length) == 0 &&
            write_at(recording->fd, chunks, recording->whole.length)) ||
           fail(error, errno, "cannot finish %s: %s", recording->name, g_strerror(errno));
}

static void list_chunks(struct recording *recording)
{
    recording->chunks = g_array_new(false, false, sizeof(struct chunk));
    struct chunk chunk;
    uint64_t offset = recording->body;
    while (next_chunk(recording, &offset, recording->whole.length, &chunk))
        g_array_append_val(recording->chunks, chunk);
    if (offset != recording->whole.length)
        note_corrupt(recording, offset);
}

static void load_definitions(struct recording *recording, enum chunk_type type)
{
    for (unsigned i = 0; i < recording->chunks->len; i++) {
        const struct chunk *chunk = &g_array_index(recording->chunks, struct chunk, i);
        if (chunk->type != type ||
            definitions_load(&recording->definitions, type, load(recording, chunk)))
            continue;
        if (definitions_are_full(&recording->definitions))
            note_damage(recording,
                        "%s has more than %d MiB of names and stacks; the rest were not read",
                        recording->name, DEFINITIONS_MIB_MAX);
        note_corrupt(recording, chunk->offset);
        return;
    }
}

void recording_load(struct recording *recording, enum rec_load load)
{
    static const struct {
        enum chunk_type type;
        enum rec_load load;
    } order[DEFINITION_KINDS] = {
        {CHUNK_CGROUPS, REC_LOAD_THREADS},     {CHUNK_THREADS, REC_LOAD_THREADS},
        {CHUNK_STRINGS, REC_LOAD_LOCATIONS},   {CHUNK_MODULES, REC_LOAD_LOCATIONS},
        {CHUNK_LOCATIONS, REC_LOAD_LOCATIONS}, {CHUNK_STACKS, REC_LOAD_STACKS},
    };
    if (!recording->chunks)
        list_chunks(recording);
    while (recording->loaded < DEFINITION_KINDS && order[recording->loaded].load <= load) {
        enum chunk_type type = order[recording->loaded++].type;
        load_definitions(recording, type);
        /* Names may have been lost, and what refers to them must go too. */
        if (type == CHUNK_LOCATIONS && recording->damage)
            definitions_check_locations(&recording->definitions);
    }
}

void recording_visit(struct recording *recording, const struct rec_visitor *visitor, void *context)
{
    bool has_stacks = visitor->sample || visitor->extra_sample || visitor->block;
    recording_load(recording, has_stacks ? REC_LOAD_STACKS : REC_LOAD_THREADS);
    for (unsigned i = 0; i < recording->chunks->len; i++) {
        const struct chunk *chunk = &g_array_index(recording->chunks, struct chunk, i);
        if (events_are_wanted(visitor, chunk->type) &&
            !events_visit(&recording->definitions, chunk->type, load(recording, chunk), visitor,
                          context))
            note_corrupt(recording, chunk->offset);
    }
}

static void read_summary(struct recording *recording, const struct chunk *chunk,
                         struct rec_summary *summary)
{
    *summary =
        (struct rec_summary){.sums = array_of(struct rec_sum), .code = g_new0(struct recording, 1)};
    definitions_init(&summary->code->definitions);
    bool good = summary_decode(load(recording, chunk), recording_thread_count(recording),
                               &summary->code->definitions, summary);
    recording->summary_bytes +=
        summary->code->definitions.bytes + summary->sums->len * sizeof(struct rec_sum);
    if (good)
        return;
    note_corrupt(recording, chunk->offset);
    clear_summary(summary);
}

GPtrArray *recording_summaries(struct recording *recording, const bool *selected)
{
    recording_load(recording, REC_LOAD_THREADS);
    if (recording->summaries_end <= recording->whole.length)
        return NULL;
    bool wanted[SUMMARY_GROUPS] = {0};
    for (uint32_t number = 1; number <= recording_thread_count(recording); number++)
        wanted[summary_group(recording_thread(recording, number))] |= selected[number];

    g_autoptr(GPtrArray) summaries = g_ptr_array_new();
    struct chunk chunk = {0};
    uint64_t offset = recording->whole.length;
    for (unsigned group = 0; group < SUMMARY_GROUPS; group++) {
        struct rec_summary *summary = &recording->summaries[group];
        while (wanted[group] && !summary->code && recording->summary_bytes < SUMMARY_BYTES_MAX &&
               next_chunk(recording, &offset, recording->summaries_end, &chunk))
            if (chunk.type == CHUNK_SUMMARIES + group)
                read_summary(recording, &chunk, summary);
        if (wanted[group] && !summary->code)
            return NULL;
        if (wanted[group])
            g_ptr_array_add(summaries, summary);
    }
    return g_steal_pointer(&summaries);
}

GArray *recording_flushes(struct recording *recording)
{
    if (!recording->chunks)
        list_chunks(recording);
    GArray *flushes = g_array_new(false, false, sizeof(struct rec_flush));
    struct rec_flush before = {.until_ns = recording->header.start_ns}, mark;
    for (unsigned i = 0; i < recording->chunks->len; i++) {
        if (!read_mark(recording, &g_array_index(recording->chunks, struct chunk, i),
                       before.until_ns, &mark))
            continue;
        struct rec_flush flush = mark;
        for (int counter = 0; counter < HEALTH_COUNTER_COUNT; counter++)
            flush.health.count[counter] -=
                MIN(before.health.count[counter], mark.health.count[counter]);
        g_array_append_val(flushes, flush);
        before = mark;
    }
    return flushes;
}

const struct rec_header *recording_header(const struct recording *recording)
{
    return &recording->header;
}

uint64_t recording_end_ns(const struct recording *recording)
{
    return recording->end_ns;
}

const struct health *recording_health(const struct recording *recording)
{
    return &recording->health;
}

const char *recording_damage(const struct recording *recording)
{
    return recording->damage;
}

uint32_t recording_thread_count(const struct recording *recording)
{
    return definitions_count(&recording->definitions, CHUNK_THREADS);
}

uint32_t recording_location_count(const struct recording *recording)
{
    return definitions_count(&recording->definitions, CHUNK_LOCATIONS);
}

uint32_t recording_stack_count(const struct recording *recording)
{
    return definitions_count(&recording->definitions, CHUNK_STACKS);
}

static const GArray *table_of(const struct recording *recording, enum chunk_type type)
{
    return definitions_of(&recording->definitions, type);
}

const struct rec_cgroup *recording_cgroup(const struct recording *recording, uint32_t number)
{
    return &g_array_index(table_of(recording, CHUNK_CGROUPS), struct rec_cgroup, number);
}

const struct rec_thread *recording_thread(const struct recording *recording, uint32_t number)
{
    return &g_array_index(table_of(recording, CHUNK_THREADS), struct rec_thread, number);
}

const struct rec_module *recording_module(const struct recording *recording, uint32_t number)
{
    return &g_array_index(table_of(recording, CHUNK_MODULES), struct rec_module, number);
}

const struct rec_location *recording_location(const struct recording *recording, uint32_t number)
{
    struct recording *decoding = (struct recording *)recording;
    const struct rec_location *location = definitions_location(&decoding->definitions, number);
    if (recording->definitions.met_bad_record)
        note_damage(decoding, "%s is corrupt: some of its code has no valid name", recording->name);
    return location;
}

const struct rec_stack *recording_stack(const struct recording *recording, uint32_t number)
{
    return &g_array_index(table_of(recording, CHUNK_STACKS), struct rec_stack, number);
}

void recording_rename(struct recording *recording, uint32_t location, uint64_t function_offset,
                      const struct source_frame *frames, uint32_t frame_count)
{
    recording->summaries_end = 0; /* they have the old names */
    struct rec_location *renamed = definitions_location(&recording->definitions, location);
    *renamed = (struct rec_location){renamed->module, renamed->offset, function_offset, frames,
                                     frame_count};
}
