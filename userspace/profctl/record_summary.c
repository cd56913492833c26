#include "profctl/record_summary.h"

#include <inttypes.h>

#include "analysis/view.h"
#include "base/amounts.h"
#include "base/array.h"
#include "base/scratch_file.h"
#include "base/units.h"
#include "profctl/command.h"
#include "profctl/output_file.h"

static const struct {
    const char *key, *words;
    bool is_time;
} losses[] = {
    {"samples", "samples", false},
    {"sched_events", "scheduler events", false},
    {"blocked_stacks", "blocked stacks", false},
    {"unrecorded_ns", "with no data", true},
    {"untraced_ns", "with no scheduler events", true},
};

struct counting {
    const struct recording *recording;
    uint64_t samples;
};

static void count_sample(void *context, const struct rec_sample *sample)
{
    struct counting *counting = context;
    counting->samples += !recording_thread(counting->recording, sample->thread)->bystander;
}

static json_object *count_losses(struct recording *recording, const struct record_facts *facts)
{
    struct view view = view_of(recording, RANGE_ALL);
    uint64_t recorded_ns = 0, traced_ns = 0;
    g_autoptr(GArray) flushes = view_flushes(&view);
    array_each (struct rec_flush, flush, flushes)
        recorded_ns += flush->until_ns - flush->since_ns;
    g_autoptr(GArray) spans = view_traced(&view);
    array_each (struct rec_traced, span, spans)
        traced_ns += span->end_ns - span->start_ns;

    const struct health *health = recording_health(recording);
    const uint64_t amounts[G_N_ELEMENTS(losses)] = {
        facts->extra ? health->count[HEALTH_EXTRA_SAMPLES_LOST] : health_samples_lost(health),
        health_sched_lost(health),
        health->count[HEALTH_BLOCKS_LOST],
        excess_of(facts->duration_ns, recorded_ns),
        excess_of(recorded_ns, traced_ns),
    };
    json_object *lost = json_object_new_object();
    for (size_t i = 0; i < G_N_ELEMENTS(losses); i++)
        json_set_uint(lost, losses[i].key, amounts[i]);
    return lost;
}

json_object *record_summary_new(int fd, const struct record_facts *facts, GError **error)
{
    g_autoptr(recording_t) recording = recording_open(fd, "the new recording", error);
    if (!recording)
        return NULL;
    struct counting counting = {recording, 0};
    recording_visit(recording, &(struct rec_visitor){.sample = count_sample}, &counting);
    json_object *summary = json_object_new_object();
    json_set_uint(summary, "duration_ns", facts->duration_ns);
    json_set_uint(summary, "hz", recording_header(recording)->hz);
    json_set_uint(summary, "samples", counting.samples);
    json_set(summary, "lost", count_losses(recording, facts));
    json_set_text(summary, "problem", facts->problem);
    return summary;
}

static char *describe_losses(json_object *lost)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(losses); i++) {
        int64_t amount = json_get_int(lost, losses[i].key);
        g_autofree char *number =
            losses[i].is_time ? format_duration(amount) : g_strdup_printf("%" PRId64, amount);
        if (amount)
            g_string_append_printf(text, "%s%s %s", text->len ? ", " : "lost: ", number,
                                   losses[i].words);
    }
    return g_string_free(text->len ? text : g_string_assign(text, "nothing was lost"), false);
}

static bool send_file(void *fd, FILE *out, GError **error)
{
    return scratch_file_send(*(int *)fd, out, error);
}

bool record_save(int fd, json_object *summary, const char *path, bool json, GError **error)
{
    if (!output_file_write(path, send_file, &fd, error))
        return false;
    g_autofree char *length = format_duration(json_get_int(summary, "duration_ns"));
    g_autofree char *lost = describe_losses(json_object_object_get(summary, "lost"));
    if (json_get_text(summary, "problem"))
        say("%s", json_get_text(summary, "problem"));
    say("saved %s: %s, %" PRId64 " samples at %" PRId64 " Hz; %s", path, length,
        json_get_int(summary, "samples"), json_get_int(summary, "hz"), lost);
    if (json)
        puts(json_line(summary));
    return true;
}
