/* The profiles are of the type "sampled", which lists whole stacks and so cannot be badly nested.
 */
#include "export/speedscope.h"

#include <inttypes.h>

#include "base/array.h"
#include "base/json_fields.h"
#include "base/order.h"
#include "base/text.h"
#include "export/code_table.h"
#include "export/digits.h"
#include "version.h"

struct slice {
    uint64_t start_ns; /* monotonic, since the wall clock can be set back */
    uint64_t ns;
    uint32_t stack;
};

struct thread {
    const struct task *task, *process;
    GArray *slices;
    uint64_t total_ns, running_ns;
};

struct speedscope {
    enum stack_kind kind;
    struct code_table *code;
    struct task_table *tasks, *processes;
    GArray *threads; /* by task number, less 1 */
};

static void thread_clear(void *element)
{
    g_array_unref(((struct thread *)element)->slices);
}

static void *speedscope_new(const struct export_options *options, G_GNUC_UNUSED GError **error)
{
    struct speedscope export = {
        .kind = options->kind,
        .code = code_table_new(),
        .tasks = task_table_new(TASK_THREAD),
        .processes = task_table_new(TASK_PROCESS),
        .threads = array_of(struct thread),
    };
    g_array_set_clear_func(export.threads, thread_clear);
    return g_memdup2(&export, sizeof(export));
}

static void speedscope_free(void *context)
{
    struct speedscope *export = context;
    code_table_free(export->code);
    task_table_free(export->tasks);
    task_table_free(export->processes);
    g_array_unref(export->threads);
    g_free(export);
}

static void add_slice(void *context, const struct stack_time *time)
{
    struct speedscope *export = context;
    const struct task *task = task_table_see(export->tasks, time->thread, time->start_ns);
    const struct task *process = task_table_see(export->processes, time->thread, time->start_ns);
    if (task->number > export->threads->len) {
        struct thread thread = {task, process, .slices = array_of(struct slice)};
        g_array_append_val(export->threads, thread);
    }
    struct thread *thread = &g_array_index(export->threads, struct thread, task->number - 1);
    struct slice slice = {time->start_ns, time->ns, code_table_add_stack(export->code, time)};
    g_array_append_val(thread->slices, slice);
    thread->total_ns += time->ns;
    thread->running_ns += time->state == REC_RUNNING ? time->ns : 0;
}

static void speedscope_add(void *context, const struct view *view)
{
    struct speedscope *export = context;
    code_table_begin(export->code, view);
    task_table_begin(export->tasks, view);
    task_table_begin(export->processes, view);
    view_visit_stack_times(view, export->kind, add_slice, export);
}

static bool speedscope_is_empty(const void *context)
{
    return !((const struct speedscope *)context)->threads->len;
}

/* A frame's index is its function's number, less 1. */
static void write_frames(const struct code_table *code, FILE *out)
{
    for (uint32_t number = 1; number <= intern_count(code->functions); number++) {
        const struct code_function *function = intern_key(code->functions, number);
        uint32_t file = function->file;
        if (!file && function->module)
            file = ((const struct code_module *)intern_key(code->modules, function->module))->path;
        g_autoptr(json_object) frame = json_object_new_object();
        json_set_text(frame, "name", code_table_text(code, function->name));
        if (file)
            json_set_text(frame, "file", code_table_text(code, file));
        fprintf(out, "%s\n%s", number > 1 ? "," : "", json_line(frame));
    }
}

/* Keeps the text of each stack that it has written. */
struct speller {
    const struct code_table *code;
    char **texts; /* by stack */
    GStringChunk *chunk;
    GArray *functions;
    GString *text;
};

static const char *stack_text(struct speller *speller, uint32_t number)
{
    if (speller->texts[number])
        return speller->texts[number];
    code_table_functions(speller->code, number, speller->functions);
    g_string_assign(speller->text, "[");
    array_each (uint32_t, function, speller->functions) {
        append_digits(speller->text, *function - 1, 10);
        g_string_append_c(speller->text, function + 1 < function_end ? ',' : ']');
    }
    return speller->texts[number] = g_string_chunk_insert(speller->chunk, speller->text->str);
}

static int compare_slices(const void *left, const void *right)
{
    return order_of(((const struct slice *)left)->start_ns,
                    ((const struct slice *)right)->start_ns);
}

static void write_slices(struct speller *speller, GArray *slices, FILE *out)
{
    g_array_sort(slices, compare_slices);
    g_autoptr(GString) weights = g_string_new(NULL);
    fputs("\"samples\":[", out);
    uint64_t ns = 0;
    array_each (struct slice, slice, slices) {
        ns += slice->ns;
        if (slice + 1 < slice_end && slice[1].stack == slice->stack)
            continue;
        if (weights->len) {
            fputc(',', out);
            g_string_append_c(weights, ',');
        }
        fputs(stack_text(speller, slice->stack), out);
        append_digits(weights, ns, 10);
        ns = 0;
    }
    fprintf(out, "],\n\"weights\":[%s]", weights->str);
}

static void begin_profile(const char *name, uint64_t total_ns, FILE *out)
{
    g_autofree char *text = text_printable(name);
    g_autoptr(json_object) quoted = json_object_new_string(text);
    fprintf(out,
            "\n{\"type\":\"sampled\",\"name\":%s,\"unit\":\"nanoseconds\",\"startValue\":0,"
            "\"endValue\":%" PRIu64 ",\n",
            json_line(quoted), total_ns);
}

static void write_profiles(const struct speedscope *export, FILE *out)
{
    g_autofree char **texts = g_new0(char *, intern_count(export->code->stacks) + 1);
    g_autoptr(GStringChunk) chunk = g_string_chunk_new(BUFSIZ);
    g_autoptr(GArray) functions = array_of_numbers();
    g_autoptr(GString) text = g_string_new(NULL);
    struct speller speller = {export->code, texts, chunk, functions, text};
    array_each (struct thread, thread, export->threads) {
        g_autofree char *name =
            g_strdup_printf("%s (tid %u) in %s (pid %u)", thread->task->name, thread->task->tid,
                            thread->process->name, thread->task->pid);
        begin_profile(name, thread->total_ns, out);
        write_slices(&speller, thread->slices, out);
        fputs(thread + 1 < thread_end ? "}," : "}", out);
    }
    /* speedscope refuses a file without a profile. */
    if (!export->threads->len) {
        begin_profile("[no samples]", 0, out);
        fputs("\"samples\":[],\"weights\":[]}", out);
    }
}

/* speedscope opens on the first profile, so that is the busiest thread's. */
static int compare_threads(const void *left, const void *right)
{
    const struct thread *a = left, *b = right;
    return order_of(b->running_ns, a->running_ns) ?: order_of(b->total_ns, a->total_ns);
}

static bool speedscope_finish(void *context, G_GNUC_UNUSED struct range covered, FILE *out,
                              G_GNUC_UNUSED GError **error)
{
    struct speedscope *export = context;
    g_array_sort(export->threads, compare_threads);
    fputs("{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\",\n"
          "\"exporter\":\"profd@" PROFD_VERSION "\",\n\"shared\":{\"frames\":[",
          out);
    write_frames(export->code, out);
    fputs("]},\n\"profiles\":[", out);
    write_profiles(export, out);
    fputs("]}\n", out);
    return true;
}

const struct exporter speedscope_exporter = {speedscope_new, speedscope_add, speedscope_is_empty,
                                             speedscope_finish, speedscope_free};
