#include "recording/summary.h"

#include "base/array.h"
#include "base/intern.h"
#include "base/order.h"
#include "recording/writer.h"

enum {
    SAMPLES_WORTH_SUMMING = 4000
};

struct sum_key {
    uint32_t thread, stack, truncated;
};

struct totals {
    struct intern *keys;
    GArray *weights; /* by the numbers of keys */
    uint64_t samples, first_ns, last_ns;
};

/* Gives one group's code numbers of its own. */
struct copier {
    const struct recording *recording;
    struct rec_writer *writer;
    uint32_t *locations, *stacks; /* by the recording's numbers; 0 until they are copied */
};

static void add_sample(void *context, const struct rec_sample *sample)
{
    struct totals *totals = context;
    uint32_t number = intern_add(
        totals->keys, &(struct sum_key){sample->thread, sample->stack, sample->truncated});
    if (number >= totals->weights->len)
        g_array_set_size(totals->weights, number + 1);
    g_array_index(totals->weights, uint64_t, number) += sample->weight_ns;
    totals->samples++;
    totals->first_ns = MIN(totals->first_ns, sample->time_ns);
    totals->last_ns = MAX(totals->last_ns, sample->time_ns);
}

/* Keeps only what names it, so that a function's instructions become one location. */
static uint32_t copy_location(struct copier *copier, uint32_t number)
{
    if (copier->locations[number])
        return copier->locations[number];
    const struct rec_location *location = recording_location(copier->recording, number);
    const struct rec_module *module = recording_module(copier->recording, location->module);
    struct source_frame frames[REC_FRAMES_MAX];
    bool named = location->frame_count > 0;
    for (uint32_t i = 0; i < location->frame_count; i++) {
        frames[i] = (struct source_frame){.function = location->frames[i].function};
        named &= *frames[i].function != '\0';
    }
    uint64_t offset = named ? 0 : location->function_offset;
    const struct rec_module plain = {.code = module->code, .path = named ? NULL : module->path};
    const struct rec_location copy = {rec_writer_module(copier->writer, &plain), offset, offset,
                                      frames, location->frame_count};
    return copier->locations[number] = rec_writer_location(copier->writer, &copy);
}

static uint32_t copy_stack(struct copier *copier, uint32_t number)
{
    uint32_t path[REC_DEPTH_MAX], depth = 0;
    for (; number && !copier->stacks[number];
         number = recording_stack(copier->recording, number)->caller)
        path[depth++] = number;
    uint32_t copy = copier->stacks[number];
    while (depth--) {
        uint32_t location = recording_stack(copier->recording, path[depth])->location;
        copy = copier->stacks[path[depth]] =
            rec_writer_stack(copier->writer, copy, copy_location(copier, location));
    }
    return copy;
}

static int compare_sums(const void *left, const void *right)
{
    const struct rec_sum *a = left, *b = right;
    return order_of(a->thread, b->thread) ?: order_of(a->stack, b->stack) ?: order_of(a->truncated, b->truncated);
}

/* In order, and with equal ones merged, they compress to half. */
static void put_sums(GString *out, GArray *sums)
{
    g_array_sort(sums, compare_sums);
    struct rec_sum before = {0};
    for (unsigned i = 0; i < sums->len;) {
        struct rec_sum sum = g_array_index(sums, struct rec_sum, i++);
        for (; i < sums->len && !compare_sums(&sum, &g_array_index(sums, struct rec_sum, i)); i++)
            sum.weight_ns += g_array_index(sums, struct rec_sum, i).weight_ns;
        put_number(out, sum.thread - before.thread);
        put_signed(out, (uint64_t)sum.stack - before.stack);
        put_number(out, sum.truncated ? SAMPLE_TRUNCATED : 0);
        put_number(out, sum.weight_ns);
        before = sum;
    }
}

static void put_group(GString *out, struct recording *recording, const struct totals *totals,
                      unsigned group)
{
    g_autofree uint32_t *locations = g_new0(uint32_t, recording_location_count(recording) + 1);
    g_autofree uint32_t *stacks = g_new0(uint32_t, recording_stack_count(recording) + 1);
    struct copier copier = {recording, rec_writer_new(-1, &(struct rec_header){0}), locations,
                            stacks};
    g_autoptr(GArray) sums = array_of(struct rec_sum);
    for (uint32_t number = 1; number <= intern_count(totals->keys); number++) {
        const struct sum_key *key = intern_key(totals->keys, number);
        if (summary_group(recording_thread(recording, key->thread)) != group)
            continue;
        const struct rec_sum sum = {key->thread, copy_stack(&copier, key->stack), key->truncated,
                                    g_array_index(totals->weights, uint64_t, number)};
        g_array_append_val(sums, sum);
    }
    put_number(out, totals->first_ns);
    put_number(out, totals->last_ns);
    rec_writer_put_definitions(copier.writer, out);
    rec_writer_free(copier.writer);
    g_autoptr(GString) encoded = g_string_new(NULL);
    put_sums(encoded, sums);
    put_record(out, encoded->str, encoded->len);
}

void summaries_append(struct recording *recording, GString *out)
{
    g_autoptr(intern_t) keys = intern_new(sizeof(struct sum_key));
    g_autoptr(GArray) weights = g_array_new(false, true, sizeof(uint64_t));
    struct totals totals = {keys, weights, .first_ns = REC_NS_MAX};
    recording_visit(recording, &(struct rec_visitor){.sample = add_sample}, &totals);
    /* A summary would hide the damage from its readers. */
    if (totals.samples < SAMPLES_WORTH_SUMMING || recording_damage(recording))
        return;
    g_autoptr(GString) payload = g_string_new(NULL);
    for (unsigned group = 0; group < SUMMARY_GROUPS; group++) {
        put_group(g_string_truncate(payload, 0), recording, &totals, group);
        if (payload->len <= CHUNK_BYTES_MAX)
            chunk_append(out, CHUNK_SUMMARIES + group, payload);
    }
}

bool summary_decode(struct cursor in, uint32_t thread_count, struct definitions *code,
                    struct rec_summary *summary)
{
    summary->first_ns = get_ns(&in);
    summary->last_ns = get_ns(&in);
    for (enum chunk_type type = CHUNK_STRINGS; type <= CHUNK_STACKS; type++)
        if (!definitions_load(code, type, get_record(&in)))
            return false;
    definitions_check_locations(code);

    struct cursor sums = get_record(&in);
    for (struct rec_sum sum = {0}; has_more(&sums);) {
        sum.thread = within(&sums, sum.thread + get_number(&sums), 1, thread_count);
        sum.stack =
            within(&sums, sum.stack + get_signed(&sums), 0, definitions_count(code, CHUNK_STACKS));
        sum.truncated = get_number(&sums) & SAMPLE_TRUNCATED;
        sum.weight_ns = get_ns(&sums);
        g_array_append_val(summary->sums, sum);
    }
    return !sums.bad && !code->met_bad_record;
}
