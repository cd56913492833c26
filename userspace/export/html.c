#include "export/html.h"

#include <inttypes.h>

#include "analysis/lanes.h"
#include "analysis/why.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "export/diff_formats.h"
#include "export/html_page.h"
#include "export/json_stream.h"
#include "export/why_json.h"

enum {
    STACK_SPANS_MOST = 1000000
};

struct report {
    enum stack_kind kind;
    const struct caveats *caveats;
    struct profile *profile;
    struct spans stacks; /* row: a lane_state; what: a node */
    struct spans heat;   /* the same without nodes, which stays fine for longer */
    struct lanes *lanes;
    struct why *why;
    struct range covered;
    const struct view *view;
    uint32_t slowest_hz;
};

static char *spell(const char *bytes, G_GNUC_UNUSED bool may_be_leaf)
{
    return text_printable(bytes);
}

static void *report_new(const struct export_options *options, G_GNUC_UNUSED GError **error)
{
    struct report *report = g_new(struct report, 1);
    *report = (struct report){
        .kind = options->kind,
        .caveats = options->caveats,
        .profile = profile_new(&(struct profile_shape){
            .kind = STACKS_WALL, .grouping = options->grouping, .spell = spell}),
        .stacks = spans_new(STACK_SPANS_MOST),
        .heat = spans_new(STACK_SPANS_MOST),
        .lanes = lanes_new(),
        .why = why_new(),
        .slowest_hz = UINT32_MAX,
    };
    return report;
}

static void report_free(void *context)
{
    struct report *report = context;
    profile_free(report->profile);
    spans_clear(&report->stacks);
    spans_clear(&report->heat);
    lanes_free(report->lanes);
    why_free(report->why);
    g_free(report);
}

/* An estimate of waiting is of a second, and blocked time without a block is of the whole view. */
static struct span span_of(const struct view *view, const struct stack_time *time)
{
    struct range covered = view_covered(view);
    struct span span = {view_wall_clock(view, time->start_ns), .amount = time->ns,
                        .row = lane_state_of(time->state)};
    if (time->exact) {
        span.length_ns = time->ns;
    } else if (span.row == LANE_WAITING) {
        span.length_ns =
            CLAMP(covered.until_ns - span.start_ns, 0, MAX((int64_t)time->ns, NS_PER_S));
    } else if (span.row == LANE_BLOCKED && !time->block) {
        span.start_ns = covered.since_ns;
        span.length_ns = covered.until_ns - covered.since_ns;
    }
    return span;
}

static void add_time(void *context, const struct stack_time *time, uint32_t node)
{
    struct report *report = context;
    struct span span = span_of(report->view, time);
    spans_add(&report->heat, span);
    span.what = node;
    spans_add(&report->stacks, span);
}

static void report_add(void *context, const struct view *view)
{
    struct report *report = context;
    report->view = view;
    report->slowest_hz = MIN(report->slowest_hz, recording_header(view->recording)->hz);
    profile_add_each(report->profile, view, STACKS_WALL, add_time, report);
    lanes_add(report->lanes, view);
    why_add(report->why, view);
}

static bool report_is_empty(const void *report)
{
    return !profile_total_ns(((const struct report *)report)->profile);
}

/* Starts a member whose value the caller writes. */
static FILE *member(struct json_stream *stream, const char *key)
{
    json_stream_key(stream, key);
    return stream->out;
}

static void write_tree(struct json_stream *stream, const struct call_tree *tree)
{
    json_stream_array(stream, "names");
    json_stream_element(stream, json_object_new_string("all"));
    for (uint32_t name = 1; name <= call_tree_name_count(tree); name++)
        json_stream_element(stream, json_object_new_string(call_tree_text(tree, name)));
    fputs("[0,0", member(stream, "nodes"));
    for (uint32_t node = 1; node <= call_tree_node_count(tree); node++)
        fprintf(stream->out, ",%u,%u", node - call_tree_parent(tree, node),
                call_tree_node_name(tree, node));
    fputc(']', stream->out);
}

static void write_spans(struct json_stream *stream, const char *key, const struct spans *spans,
                        int64_t origin_ns)
{
    fprintf(member(stream, key), "{\"tick\":%" PRIu64 ",\"values\":[", spans->tick_ns);
    const char *comma = "";
    array_each (struct span, span, spans->all) {
        fprintf(stream->out, "%s%" PRId64 ",%" PRIu64 ",%" PRIu64 ",%u,%u", comma,
                span->start_ns - origin_ns, span->length_ns, span->amount, span->row, span->what);
        origin_ns = span->start_ns;
        comma = ",";
    }
    fputs("]}", stream->out);
}

static json_object *range_json(struct range range, int64_t origin_ns)
{
    json_object *object = json_object_new_object();
    json_set_int(object, "since", range.since_ns - origin_ns);
    json_set_int(object, "until", range.until_ns - origin_ns);
    return object;
}

static json_object *task_json(const struct task *task)
{
    json_object *object = task ? json_object_new_object() : NULL;
    if (task) {
        json_set_text(object, "name", task->name);
        json_set_uint(object, "pid", task->pid);
        json_set_uint(object, "tid", task->tid);
    }
    return object;
}

static void write_lanes(struct json_stream *stream, const struct lanes *lanes, int64_t origin_ns)
{
    json_stream_array(stream, "cpu_names");
    for (uint32_t row = 1; row <= intern_count(lanes->cpu_names); row++) {
        g_autofree char *name = text_printable(intern_key(lanes->cpu_names, row));
        json_stream_element(stream, json_object_new_string(name));
    }
    json_stream_array(stream, "tasks");
    for (unsigned i = 0; i < lanes->tasks->len; i++)
        json_stream_element(stream, task_json(lanes->tasks->pdata[i]));
    json_stream_array(stream, "traced");
    array_each (struct range, range, lanes->traced)
        json_stream_element(stream, range_json(*range, origin_ns));
    write_spans(stream, "cpus", &lanes->cpus, origin_ns);
    write_spans(stream, "threads", &lanes->threads, origin_ns);
    write_spans(stream, "wakeups", &lanes->wakeups, origin_ns);
}

static void write_notes(struct json_stream *stream, const char *key, const struct caveats *caveats)
{
    json_stream_array(stream, key);
    for (unsigned i = 0; i < caveats->notes->len; i++) {
        g_autofree char *note = text_printable(caveats->notes->pdata[i]);
        json_stream_element(stream, json_object_new_string(note));
    }
}

static void write_report(const void *context, FILE *out)
{
    const struct report *report = context;
    /* JavaScript's numbers cannot hold nanoseconds since the epoch. */
    int64_t origin_ns = report->covered.since_ns / NS_PER_S * NS_PER_S;
    struct json_stream stream = json_stream_begin(out, report->covered);
    json_stream_member(&stream, "origin", json_object_new_int64(origin_ns / NS_PER_S));
    json_stream_member(&stream, "range", range_json(report->covered, origin_ns));
    json_stream_member(&stream, "period", json_object_new_int64(NS_PER_S / report->slowest_hz));
    json_stream_member(&stream, "kind", json_object_new_int(report->kind));
    write_notes(&stream, "notes", report->caveats);
    json_stream_array(&stream, "gaps");
    array_each (struct range, gap, report->caveats->gaps)
        json_stream_element(&stream, range_json(*gap, origin_ns));
    write_tree(&stream, profile_tree(report->profile));
    write_spans(&stream, "stacks", &report->stacks, origin_ns);
    if (report->stacks.tick_ns > report->heat.tick_ns)
        write_spans(&stream, "heat", &report->heat, origin_ns);
    write_lanes(&stream, report->lanes, origin_ns);
    export_why_json(report->why, member(&stream, "why"));
    json_stream_end(&stream);
}

static bool report_finish(void *context, struct range covered, FILE *out, GError **error)
{
    struct report *report = context;
    report->covered = covered;
    spans_finish(&report->stacks);
    spans_finish(&report->heat);
    lanes_finish(report->lanes);
    why_finish(report->why, NULL, false);
    return html_page_write(write_report, report, out, error);
}

const struct exporter html_exporter = {report_new, report_add, report_is_empty, report_finish,
                                       report_free};

struct diff_report {
    const struct diff *diff;
    const GArray *changes;
    const struct caveats *caveats;
};

static void write_diff(const void *context, FILE *out)
{
    const struct diff_report *report = context;
    const struct diff *diff = report->diff;
    struct json_stream stream = json_stream_begin(out, diff->sides[SIDE_CURRENT].covered);
    write_notes(&stream, "notes", &report->caveats[SIDE_CURRENT]);
    write_notes(&stream, "base_notes", &report->caveats[SIDE_BASE]);
    write_tree(&stream, diff->tree);
    for (enum side side = 0; side < SIDES; side++) {
        g_autofree uint64_t *own_ns = diff_own_ns(diff, side);
        fputs("[0", member(&stream, side == SIDE_BASE ? "base" : "current"));
        for (uint32_t node = 1; node <= call_tree_node_count(diff->tree); node++)
            fprintf(out, ",%" PRIu64, own_ns[node]);
        fputc(']', out);
    }
    export_diff_json(diff, report->changes, member(&stream, "diff"));
    json_stream_end(&stream);
}

bool export_diff_html(const struct diff *diff, const GArray *changes,
                      const struct caveats caveats[SIDES], FILE *out, GError **error)
{
    return html_page_write(write_diff, &(struct diff_report){diff, changes, caveats}, out, error);
}
