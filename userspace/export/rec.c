#include "export/rec.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/scratch_file.h"
#include "base/wall_time.h"
#include "export/rec_copy.h"

#define CLOCK_STEP_NS (10 * NS_PER_MS)

struct rec_export {
    int fd;
    struct rec_copy *copy;
    struct rec_header first; /* without its pointers */
    char *boot_id;
    uint64_t end_ns; /* 0 until a view is added */
    GError *refusal;
};

static void *export_new(const struct export_options *options G_GNUC_UNUSED, GError **error)
{
    int fd = scratch_file_new(error);
    if (fd < 0)
        return NULL;
    struct rec_export *export = g_new(struct rec_export, 1);
    *export = (struct rec_export){.fd = fd, .copy = rec_copy_new(fd, 0)};
    return export;
}

static void export_free(void *context)
{
    struct rec_export *export = context;
    rec_copy_free(export->copy);
    close_fd(&export->fd);
    g_free(export->boot_id);
    g_clear_error(&export->refusal);
    g_free(export);
}

/* What one header cannot describe; NULL if it can. */
static const char *find_change(const struct rec_export *export, const struct view *view)
{
    const struct rec_header *header = recording_header(view->recording), *first = &export->first;
    if (g_strcmp0(header->boot_id, export->boot_id) != 0 ||
        MAX(header->start_ns, view->since_ns) < export->end_ns)
        return "another host or boot begins";
    if (header->hz != first->hz)
        return "the sampling rate changes";
    if (header->sched != first->sched || header->offcpu != first->offcpu)
        return "the key sched or offcpu changes";
    return llabs(header->realtime_offset_ns - first->realtime_offset_ns) > CLOCK_STEP_NS
               ? "the clock was stepped"
               : NULL;
}

static void export_add(void *context, const struct view *view)
{
    struct rec_export *export = context;
    struct range covered = view_covered(view);
    if (export->refusal || covered.since_ns >= covered.until_ns)
        return;
    const char *change = export->end_ns ? find_change(export, view) : NULL;
    if (change) {
        g_autofree char *time = format_time_local(covered.since_ns);
        fail(&export->refusal, EINVAL,
             "one recording cannot hold this, since %s at %s; save the parts separately, with "
             "--since, --until or --from",
             change, time);
        return;
    }
    if (!export->end_ns) {
        export->first = *recording_header(view->recording);
        export->boot_id = g_strdup(export->first.boot_id);
    }
    export->end_ns = MIN(recording_end_ns(view->recording), view->until_ns);
    rec_copy_add(export->copy, view, NULL);
}

static bool export_is_empty(const void *context)
{
    return !((const struct rec_export *)context)->end_ns;
}

static bool export_finish(void *context, struct range covered G_GNUC_UNUSED, FILE *out,
                          GError **error)
{
    struct rec_export *export = context;
    if (export->refusal)
        return fail(error, EINVAL, "%s", export->refusal->message);
    return rec_copy_finish(export->copy, error) && scratch_file_send(export->fd, out, error);
}

const struct exporter rec_exporter = {export_new, export_add, export_is_empty, export_finish,
                                      export_free};
