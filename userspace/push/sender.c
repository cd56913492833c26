#include "push/sender.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>

#include "analysis/labels.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "profctl/command.h"

#define FIRST_PAUSE_NS (250 * NS_PER_MS)
#define LONGEST_PAUSE_NS (15 * NS_PER_S)
#define LONGEST_STAMP_NS (600 * NS_PER_S)

enum {
    PART_SAMPLES = 16000,
    /* Pyroscope takes 4 MiB, but its rate limit never lets more than 2 MiB through at once. */
    PART_BYTES = 1 << 20,
};

struct upload {
    const char *name, *host;
    struct range covered;
    const struct pprof *pprof;
    struct progress progress;
    bool incomplete, too_old;
};

struct sender sender_of(const struct push_settings *settings, struct pyroscope *server,
                        struct journal *journal)
{
    return (struct sender){settings, server, journal, .limits = {PART_SAMPLES, PART_BYTES}};
}

/*
 * Of profiles with the same labels and millisecond, Pyroscope keeps one; so each part has its own.
 * A long window is dated near its end, or it would be too old as soon as it is finished.
 */
static struct range stamp_of(const struct upload *upload)
{
    struct range covered = upload->covered;
    int64_t delay_ns = MAX(covered.until_ns - covered.since_ns - LONGEST_STAMP_NS, 0) +
                       upload->progress.parts * NS_PER_MS;
    return (struct range){covered.since_ns + delay_ns, covered.until_ns + delay_ns};
}

static struct answer send_part(struct sender *sender, const struct upload *upload, uint32_t *next)
{
    char *bytes = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&bytes, &size);
    struct range stamp = stamp_of(upload);
    *next =
        pprof_write_part(upload->pprof, upload->progress.next_sample, sender->limits, stamp, out);
    fclose(out);
    struct answer answer = pyroscope_send(sender->server, upload->host, stamp, bytes, size);
    free(bytes);
    return answer;
}

static bool note_progress(struct sender *sender, struct upload *upload, uint32_t next,
                          GError **error)
{
    upload->progress.next_sample = next < pprof_sample_count(upload->pprof) ? next : PROGRESS_DONE;
    upload->progress.parts++;
    return journal_set(sender->journal, upload->name, upload->progress, error) &&
           journal_sync(sender->journal, error);
}

static bool act_on(struct sender *sender, struct upload *upload, struct answer answer,
                   uint32_t next, GError **error)
{
    uint32_t samples = next - upload->progress.next_sample;
    if (answer.verdict == VERDICT_TRY_AGAIN)
        return true;
    if (answer.verdict == VERDICT_STOP)
        return fail(error, EIO, "%s", answer.text);
    if (answer.verdict == VERDICT_TOO_LARGE && samples > 1) {
        sender->limits.samples = samples / 2;
        return true;
    }
    if (answer.verdict == VERDICT_TAKEN) {
        sender->parts_sent++;
    } else if (answer.verdict == VERDICT_OUT_OF_TIME) {
        say("skipped %s: %s", upload->name, answer.text);
        upload->too_old = true;
        next = PROGRESS_DONE;
    } else {
        say("skipped %u stacks of %s: %s", samples, upload->name, answer.text);
        upload->incomplete = true;
        sender->limits.samples = PART_SAMPLES;
    }
    return note_progress(sender, upload, next, error);
}

/* A request to stop waits until the answer is noted, or the part would be sent again. */
static bool try_part(struct sender *sender, struct upload *upload, struct answer *answer,
                     GError **error)
{
    sigset_t stops, before;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &stops, &before);
    uint32_t next;
    *answer = send_part(sender, upload, &next);
    bool goes_on = act_on(sender, upload, *answer, next, error);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return goes_on;
}

static bool give_up(struct sender *sender, struct answer answer, int64_t quiet_s, GError **error)
{
    int64_t until = clock_ns(CLOCK_REALTIME) / NS_PER_S + quiet_s + 1;
    return (!quiet_s || journal_set_quiet_until(sender->journal, until, error)) &&
           fail(error, EAGAIN, "%s; the next push goes on from here", answer.text);
}

static bool settle_part(struct sender *sender, struct upload *upload, GError **error)
{
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    for (int64_t pause_ns = FIRST_PAUSE_NS;; pause_ns = MIN(2 * pause_ns, LONGEST_PAUSE_NS)) {
        struct answer answer;
        if (!try_part(sender, upload, &answer, error))
            return false;
        if (answer.verdict != VERDICT_TRY_AGAIN)
            return true;
        /* Chance keeps a fleet from coming back all at once. */
        int64_t quiet_s = MIN(answer.retry_after_s, LONGEST_QUIET_S);
        int64_t wait_ns =
            quiet_s * NS_PER_S + (int64_t)(g_random_double_range(0.5, 1) * (double)pause_ns);
        if (clock_ns(CLOCK_MONOTONIC) + wait_ns - start_ns > (int64_t)sender->settings->retry_ns)
            return give_up(sender, answer, quiet_s, error);
        g_usleep(wait_ns / NS_PER_US);
    }
}

static bool send_parts(struct sender *sender, struct upload *upload, const struct view *view,
                       GError **error)
{
    g_autoptr(pprof_t) pprof = pprof_new(STACKS_CPU, PPROF_BY_SERVICE);
    pprof_add(pprof, view);
    upload->pprof = pprof;
    const char *damage = recording_damage(view->recording);
    if (damage)
        say("%s", damage);
    upload->incomplete = damage;
    while (upload->progress.next_sample < pprof_sample_count(pprof))
        if (!settle_part(sender, upload, error))
            return false;
    return true;
}

static bool send_recording(struct sender *sender, struct upload *upload,
                           struct recording *recording, GError **error)
{
    struct view view = view_of(recording, RANGE_ALL);
    upload->host = label_name(recording_header(recording)->host);
    upload->covered = view_covered(&view);
    upload->too_old = clock_ns(CLOCK_REALTIME) - stamp_of(upload).since_ns >
                      (int64_t)sender->settings->max_age_ns;
    return upload->too_old || send_parts(sender, upload, &view, error);
}

bool sender_send(struct sender *sender, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(sender->settings->text[PUSH_FROM], name, NULL);
    auto_fd int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT) /* retired since it was listed */
        return true;
    if (fd < 0)
        return fail(error, errno, "cannot read %s: %s", path, g_strerror(errno));
    struct upload upload = {name, .progress = journal_get(sender->journal, name)};
    g_autoptr(GError) problem = NULL;
    g_autoptr(recording_t) recording = recording_open(fd, path, &problem);
    if (!recording)
        say("skipped: %s", problem->message);
    else if (!send_recording(sender, &upload, recording, error))
        return false;

    if (upload.too_old) {
        sender->windows_too_old++;
        range_extend(&sender->too_old, upload.covered);
    } else if (upload.incomplete || !recording) {
        sender->windows_incomplete++;
    } else {
        sender->windows_sent++;
    }
    return upload.progress.next_sample == PROGRESS_DONE ||
           journal_set(sender->journal, name, (struct progress){PROGRESS_DONE, 0}, error);
}
