#include "profctl/source.h"

#include <errno.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/order.h"
#include "base/scratch_file.h"
#include "control/client.h"
#include "export/rec_copy.h"
#include "profctl/command.h"
#include "profctl/pieces.h"
#include "recording/event_batch.h"

enum {
    SPANS_NAMED = 5,
    READERS_MAX = 8, /* each holds a window in memory */
};

struct source {
    const char *socket;
    bool namespace_checked;
    GArray *files; /* of struct holding; NULL for the daemon */
    GHashTable *said;
};

/* A piece on its way to becoming a view. */
struct job {
    const struct source_reading *reading;
    const struct piece *piece;
    GThread *thread;
    struct opened *opened;
    struct view view; /* with no recording if there is nothing to visit */
    char *damage;     /* of a window that was copied */
    GError *error;
};

struct source *source_new_daemon(const char *socket)
{
    struct source *source = g_new0(struct source, 1);
    source->socket = socket;
    source->said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return source;
}

void source_free(struct source *source)
{
    if (!source)
        return;
    g_clear_pointer(&source->files, g_array_unref);
    g_hash_table_unref(source->said);
    g_free(source);
}

/* A query can go through the recordings twice. */
static void say_once(struct source *source, const char *start, const char *end)
{
    char *line = g_strconcat(start, end, NULL);
    if (g_hash_table_add(source->said, line))
        say("%s", line);
}

static void say_left_out(struct source *source, GPtrArray *messages)
{
    for (unsigned i = 0; i < messages->len; i++)
        say_once(source, "left out: ", messages->pdata[i]);
}

struct source *source_new_files(char *const *paths, GError **error)
{
    g_autoptr(source_t) source = source_new_daemon(NULL);
    g_autoptr(GPtrArray) left_out = g_ptr_array_new_with_free_func(g_free);
    source->files = inventory_of_files(paths, left_out, error);
    say_left_out(source, left_out);
    return source->files ? g_steal_pointer(&source) : NULL;
}

bool source_sync(struct source *source, GError **error)
{
    if (source->files)
        return true;
    g_autoptr(json_object) reply =
        control_call(source->socket, control_request_new("sync"), NULL, error);
    if (reply && !json_get_bool(reply, "synced"))
        say("profd is behind, so the latest seconds may be missing; see 'profctl status'");
    return reply;
}

bool source_is_running(struct source *source, enum task_kind kind, uint32_t id, bool *running,
                       GError **error)
{
    *running = false;
    if (source->files)
        return true;
    json_object *request = control_request_new("running");
    json_set_uint(request, "id", id);
    json_set_bool(request, "process", kind == TASK_PROCESS);
    g_autoptr(json_object) reply = control_call(source->socket, request, NULL, error);
    *running = json_get_bool(reply, "running");

    int64_t theirs = json_get_int(reply, "pid_namespace"), ours = control_pid_namespace();
    if (!source->namespace_checked && theirs && ours && theirs != ours)
        say("profd runs in another PID namespace; pids are taken as it numbers them, which "
            "'profctl top --by process' shows");
    source->namespace_checked = true;
    return reply;
}

GArray *source_holdings(struct source *source, struct range range, GError **error)
{
    if (source->files)
        return g_array_ref(source->files);
    g_autoptr(GPtrArray) left_out = g_ptr_array_new_with_free_func(g_free);
    GArray *holdings = inventory_of_daemon(source->socket, range, left_out, error);
    say_left_out(source, left_out);
    return holdings;
}

static GArray *spans_in_batches(const GPtrArray *batches, const struct holding *window)
{
    GArray *spans = array_of(struct rec_traced);
    for (unsigned i = 0; i < batches->len; i++) {
        const struct event_batch *batch = event_batch_of(batches->pdata[i]);
        if (batch->window_ns == window->start_ns && batch->end_ns <= window->end_ns)
            g_array_append_vals(spans, &(struct rec_traced){batch->start_ns, batch->end_ns}, 1);
    }
    return spans;
}

static const GPtrArray *batches_for(const struct source_reading *reading,
                                    const struct holding *holding)
{
    return holding->incident ? NULL : reading->batches;
}

static GArray *find_spans(void *reading, const struct holding *holding, bool traced)
{
    if (traced && batches_for(reading, holding))
        return spans_in_batches(batches_for(reading, holding), holding);
    g_autoptr(opened_t) opened = holding_open(holding, NULL);
    struct view view = {.recording = opened ? opened->recording : NULL, .until_ns = UINT64_MAX};
    if (opened && traced)
        return view_traced(&view);
    GArray *spans = array_of(struct rec_traced);
    if (!opened)
        return spans;
    g_autoptr(GArray) flushes = view_flushes(&view);
    array_each (struct rec_flush, flush, flushes)
        g_array_append_vals(spans, &(struct rec_traced){flush->since_ns, flush->until_ns}, 1);
    return spans;
}

/* Puts in the view's place a copy that has the daemon's events, or the second clock's samples. */
static bool replace_with_copy(struct job *job, const GPtrArray *batches)
{
    g_autoptr(opened_t) made = g_new0(struct opened, 1);
    if ((made->fd = scratch_file_new(&job->error)) < 0)
        return false;
    g_autoptr(rec_copy_t) copy = rec_copy_new(made->fd, job->reading->extra_hz);
    rec_copy_add(copy, &job->view, batches);
    if (!rec_copy_finish(copy, &job->error) ||
        !(made->recording = recording_open(made->fd, job->piece->holding->path, &job->error)))
        return false;
    job->damage = g_strdup(recording_damage(job->view.recording));
    job->view.recording = made->recording;
    opened_free(job->opened);
    job->opened = g_steal_pointer(&made);
    return true;
}

static void *prepare(void *data)
{
    struct job *job = data;
    const struct source_reading *reading = job->reading;
    const struct piece *piece = job->piece;
    if (!(job->opened = holding_open(piece->holding, &job->error)))
        return NULL;
    struct view view = view_of(job->opened->recording, reading->range);
    view.cut_short = piece->cut_short && piece->until_ns < view.until_ns;
    view.since_ns = MAX(view.since_ns, piece->since_ns);
    view.until_ns = MIN(view.until_ns, piece->until_ns);
    if (view.since_ns >= view.until_ns ||
        !view_overlaps(&view, recording_header(view.recording)->start_ns,
                       recording_end_ns(view.recording)))
        return NULL;
    job->view = view;

    const GPtrArray *batches = batches_for(reading, piece->holding);
    g_autoptr(GArray) traced = batches ? spans_in_batches(batches, piece->holding) : NULL;
    struct range covered = view_covered(&view);
    if ((reading->extra_hz || (traced && traced->len)) && covered.since_ns < covered.until_ns &&
        !replace_with_copy(job, batches))
        return NULL;
    if (reading->prepare)
        reading->prepare(reading->context, job->view.recording);
    return NULL;
}

static void finish(struct source *source, struct job *job, GError **failure)
{
    if (job->thread)
        g_thread_join(job->thread);
    else if (!*failure)
        prepare(job);
    if (job->damage)
        say_once(source, "", job->damage);
    /* A running daemon retires its files. */
    if (job->error && job->error->code == ENOENT && !job->opened)
        say_once(source, "left out: ", job->error->message);
    else if (job->error && !*failure)
        *failure = g_steal_pointer(&job->error);
    else if (job->view.recording && !*failure)
        job->reading->visit(job->reading->context, &job->view);
    opened_free(job->opened);
    g_free(job->damage);
    g_clear_error(&job->error);
    g_free(job);
}

static bool visit_pieces(struct source *source, const GArray *pieces,
                         const struct source_reading *reading, GError **error)
{
    GQueue jobs = G_QUEUE_INIT;
    unsigned ahead = MIN(g_get_num_processors() + 1, READERS_MAX);
    GError *failure = NULL;
    for (unsigned i = 0; !failure && i < pieces->len; i++) {
        struct job *job = g_new(struct job, 1);
        *job = (struct job){.reading = reading, .piece = &g_array_index(pieces, struct piece, i)};
        job->thread = i ? g_thread_try_new("profctl-read", prepare, job, NULL) : NULL;
        g_queue_push_tail(&jobs, job);
        if (jobs.length == ahead)
            finish(source, g_queue_pop_head(&jobs), &failure);
    }
    while (jobs.length)
        finish(source, g_queue_pop_head(&jobs), &failure);
    if (failure)
        g_propagate_error(error, failure);
    return !failure;
}

bool source_each(struct source *source, const struct source_reading *reading, GError **error)
{
    g_autoptr(GArray) holdings = source_holdings(source, reading->range, error);
    if (!holdings)
        return false;
    const struct holding *hidden = NULL;
    const struct piece_rules rules = {reading->events, find_spans, (void *)reading};
    g_autoptr(GArray) pieces = pieces_plan(holdings, reading->range, &rules, &hidden);
    if (hidden)
        say_once(
            source, hidden->path,
            " has some threads only, and is not read where it overlaps another such recording");
    return visit_pieces(source, pieces, reading, error);
}

static void add_traced(GArray *ranges, const struct holding *holding)
{
    g_autoptr(GArray) spans = find_spans(&(struct source_reading){0}, holding, true);
    int64_t offset_ns = holding->span.since_ns - (int64_t)holding->start_ns;
    array_each (struct rec_traced, span, spans)
        g_array_append_vals(
            ranges,
            &(struct range){(int64_t)span->start_ns + offset_ns, (int64_t)span->end_ns + offset_ns},
            1);
}

static int latest_first(const void *left, const void *right)
{
    return order_of(((const struct range *)right)->until_ns,
                    ((const struct range *)left)->until_ns);
}

void source_say_traced(struct source *source, const GPtrArray *batches)
{
    g_autoptr(GArray) holdings = source_holdings(source, RANGE_ALL, NULL);
    if (!holdings)
        return;
    g_autoptr(GArray) ranges = array_of(struct range);
    array_each (struct holding, holding, holdings)
        if (source->files || holding->incident)
            add_traced(ranges, holding);
    if (batches && batches->len) {
        int64_t now_ns = clock_ns(CLOCK_REALTIME);
        int64_t age_ns =
            clock_ns(CLOCK_MONOTONIC) - (int64_t)event_batch_of(batches->pdata[0])->start_ns;
        g_array_append_vals(ranges, &(struct range){now_ns - age_ns, now_ns}, 1);
    }
    g_array_sort(ranges, latest_first);
    for (unsigned i = 0; i < MIN(ranges->len, SPANS_NAMED); i++) {
        g_autofree char *range = range_describe(g_array_index(ranges, struct range, i));
        say("there are scheduler events from %s", range);
    }
    if (ranges->len > SPANS_NAMED)
        say("and of %u earlier times; see 'profctl list'", ranges->len - SPANS_NAMED);
}

void source_say_empty(const struct source *source)
{
    if (!source->files) {
        say("no data in that range; 'profctl status' says how far back profd reaches");
        return;
    }
    struct range hull = {0};
    for (unsigned i = 0; i < source->files->len; i++)
        range_extend(&hull, g_array_index(source->files, struct holding, i).span);
    g_autofree char *reach = range_describe(hull);
    say("no data in that range; the files reach from %s", reach);
}
