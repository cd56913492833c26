#include "profctl/recorder.h"

#include <errno.h>
#include <stdatomic.h>

#include "analysis/lineage.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/scratch_file.h"
#include "control/client.h"
#include "export/rec_copy.h"
#include "profctl/command.h"
#include "profctl/event_spool.h"
#include "profctl/private_profd.h"
#include "profctl/record_summary.h"
#include "profctl/source.h"

/* The descendants of a process. */
struct family {
    uint32_t pid; /* 0: there is none */
    struct lineage *lineage;
};

struct recorder {
    const char *socket;
    struct private_profd *daemon;
    char *directory; /* of the daemon's windows, in case it stops */
    int hold, fd;
    bool extra;
    uint64_t since_ns;
    struct event_spool *spool;
    uint64_t open_window_ns; /* the windows before it are copied, or being copied */

    /* Finished windows are copied on a thread, since the flight recorder does not wait. */
    GThread *copier;
    atomic_bool copying;
    GPtrArray *batches;
    struct source *source;
    struct rec_copy *copy;
    struct family wanted, unwanted;
    uint64_t copied_ns, until_ns;
    int64_t copied_wall_ns;
    GError *problem;
};

static void family_learn(struct family *family, struct recording *recording)
{
    if (!family->pid)
        return;
    uint64_t start_ns = 0; /* of the pid's last owner */
    for (uint32_t number = 1; number <= recording_thread_count(recording); number++)
        if (recording_thread(recording, number)->pid == family->pid)
            start_ns = MAX(start_ns, recording_thread(recording, number)->process_start_ns);
    lineage_add_root(family->lineage, 0, family->pid, start_ns);
    lineage_learn(family->lineage, 0, recording);
}

static bool *select_descendants(struct recorder *recorder, struct recording *recording)
{
    recording_load(recording, REC_LOAD_THREADS);
    family_learn(&recorder->wanted, recording);
    family_learn(&recorder->unwanted, recording);
    bool *selected = g_new0(bool, recording_thread_count(recording) + 1);
    for (uint32_t number = 1; number <= recording_thread_count(recording); number++) {
        const struct rec_thread *thread = recording_thread(recording, number);
        selected[number] = thread->pid != recorder->wanted.pid &&
                           lineage_has(recorder->wanted.lineage, 0, thread) &&
                           !lineage_has(recorder->unwanted.lineage, 0, thread);
    }
    return selected;
}

static void copy_view(void *context, struct view *view)
{
    struct recorder *recorder = context;
    view->since_ns = MAX(view->since_ns, recorder->copied_ns);
    view->until_ns = MIN(view->until_ns, recorder->until_ns);
    struct range covered = view_covered(view);
    if (covered.since_ns >= covered.until_ns)
        return;
    g_autofree bool *selected =
        recorder->wanted.pid ? select_descendants(recorder, view->recording) : NULL;
    view->selected = selected;
    rec_copy_add(recorder->copy, view, recorder->batches);
    recorder->copied_ns = MIN(view->until_ns, recording_end_ns(view->recording));
    recorder->copied_wall_ns = covered.until_ns;
}

static void *copy_windows(void *context)
{
    struct recorder *recorder = context;
    /* By the wall clock of then or of now, should it have been stepped; and a little before. */
    int64_t age_ns = clock_ns(CLOCK_MONOTONIC) - (int64_t)recorder->copied_ns;
    int64_t since_ns = MIN(recorder->copied_wall_ns, clock_ns(CLOCK_REALTIME) - age_ns) - NS_PER_S;
    const struct source_reading reading = {{since_ns, INT64_MAX}, copy_view, .context = recorder};
    source_each(recorder->source, &reading, recorder->problem ? NULL : &recorder->problem);
    g_clear_pointer(&recorder->batches, g_ptr_array_unref);
    recorder->copying = false;
    return NULL;
}

static bool find_daemon(struct recorder *recorder, uint32_t hz, bool descendants, GError **error)
{
    g_autoptr(GError) absent = NULL;
    g_autoptr(json_object) reply =
        control_call(recorder->socket, control_request_new("caller"), NULL, &absent);
    if (reply) {
        recorder->wanted.pid = descendants ? json_get_int(reply, "pid") : 0;
        if (descendants && !recorder->wanted.pid)
            return fail(
                error, ESRCH,
                "profd at %s runs in a PID namespace that cannot see this one; run profctl there",
                recorder->socket);
        recorder->extra = hz;
        return !hz || (recorder->hold = control_hold_rate(recorder->socket, hz, error)) >= 0;
    }
    if (absent->code != ENOENT && absent->code != ECONNREFUSED)
        return fail(error, absent->code, "%s", absent->message);
    g_autofree char *rate = hz ? g_strdup_printf("--hz=%u", hz) : NULL;
    const char *const flags[] = {"--retain-age=1h", "--memory=256M", rate, NULL};
    if (!(recorder->daemon = private_profd_start(flags, error)))
        return false;
    say("profd is not running at %s, so a private one records", recorder->socket);
    recorder->socket = recorder->daemon->socket;
    recorder->wanted.pid = descendants ? getpid() : 0;
    recorder->unwanted.pid = recorder->daemon->keeper;
    return true;
}

static char *find_directory(struct source *source, int64_t now_ns)
{
    g_autoptr(GArray) holdings = source_holdings(source, (struct range){now_ns, INT64_MAX}, NULL);
    return holdings && holdings->len
               ? g_path_get_dirname(g_array_index(holdings, struct holding, 0).path)
               : NULL;
}

struct recorder *recorder_start(const char *socket, uint32_t hz, bool descendants, GError **error)
{
    g_autoptr(recorder_t) recorder = g_new(struct recorder, 1);
    *recorder = (struct recorder){.socket = socket,
                                  .hold = -1,
                                  .fd = scratch_file_new(error),
                                  .wanted.lineage = lineage_new(),
                                  .unwanted.lineage = lineage_new()};
    if (recorder->fd < 0 || !find_daemon(recorder, hz, descendants, error))
        return NULL;
    recorder->copy = rec_copy_new(recorder->fd, recorder->extra ? hz : 0);
    recorder->source = source_new_daemon(recorder->socket);
    /* A flush here keeps earlier losses out of the recording's counts. */
    if (!source_sync(recorder->source, error))
        return NULL;
    recorder->since_ns = recorder->copied_ns = recorder->open_window_ns = clock_ns(CLOCK_MONOTONIC);
    recorder->copied_wall_ns = clock_ns(CLOCK_REALTIME);
    recorder->directory = find_directory(recorder->source, recorder->copied_wall_ns);
    recorder->spool = event_spool_new(recorder->socket, recorder->since_ns, error);
    return recorder->spool ? g_steal_pointer(&recorder) : NULL;
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder)
        return;
    g_clear_pointer(&recorder->copier, g_thread_join);
    rec_copy_free(recorder->copy);
    source_free(recorder->source);
    event_spool_free(recorder->spool);
    lineage_free(recorder->wanted.lineage);
    lineage_free(recorder->unwanted.lineage);
    close_fd(&recorder->hold);
    close_fd(&recorder->fd);
    private_profd_free(recorder->daemon);
    g_free(recorder->directory);
    g_clear_error(&recorder->problem);
    g_free(recorder);
}

void recorder_poll(struct recorder *recorder)
{
    event_spool_pull(recorder->spool, NULL);
    uint64_t open_window_ns = event_spool_open_window_ns(recorder->spool);
    if (open_window_ns <= recorder->open_window_ns || recorder->copying)
        return;
    g_clear_pointer(&recorder->copier, g_thread_join);
    recorder->until_ns = recorder->open_window_ns = open_window_ns;
    recorder->batches = event_spool_batches(recorder->spool, NULL);
    event_spool_trim(recorder->spool, NULL);
    recorder->copying = true;
    recorder->copier = g_thread_new("profctl-copy", copy_windows, recorder);
}

json_object *recorder_finish(struct recorder *recorder, int *fd, GError **error)
{
    uint64_t until_ns = clock_ns(CLOCK_MONOTONIC);
    g_autoptr(GError) problem = NULL;
    if (recorder->extra && !control_is_held(recorder->hold))
        fail(&problem, EPIPE, "profd stopped meanwhile, and there are no samples from then on");
    close_fd(&recorder->hold);
    g_autoptr(source_t) source = source_new_daemon(recorder->socket);
    bool answers = source_sync(source, problem ? NULL : &problem);
    if (answers)
        event_spool_pull(recorder->spool, problem ? NULL : &problem);

    g_clear_pointer(&recorder->copier, g_thread_join);
    struct source *files =
        answers ? NULL : source_new_files((char *[]){recorder->directory, NULL}, NULL);
    if (files) {
        source_free(recorder->source);
        recorder->source = files;
    }
    recorder->until_ns = until_ns;
    recorder->batches = event_spool_batches(recorder->spool, problem ? NULL : &problem);
    copy_windows(recorder);
    const GError *first = recorder->problem ?: problem;
    if (!rec_copy_finish(recorder->copy, error)) {
        if (first)
            g_prefix_error(error, "%s; ", first->message);
        return NULL;
    }
    *fd = recorder->fd;
    const struct record_facts facts = {until_ns - recorder->since_ns, recorder->extra,
                                       first ? first->message : NULL};
    return record_summary_new(recorder->fd, &facts, error);
}
