#include "resolve/remarks.h"

#include "base/array.h"
#include "base/clock.h"
#include "jit/runtime.h"
#include "process/code_files.h"

#define LOOK_AGAIN_NS (250 * NS_PER_MS)
#define LATEST_FOR_NS (600 * NS_PER_S)

enum {
    LATEST_COUNT = 10
};

struct note {
    char *text;
    const char *cause; /* the end of text */
    int64_t time_ns;
};

struct remarks {
    struct rec_writer *writer;
    GHashTable *written; /* in this window */
    GMutex lock;
    GArray *latest; /* struct note, oldest first */
};

static void note_clear(void *note)
{
    g_free(((struct note *)note)->text);
}

struct remarks *remarks_new(void)
{
    struct remarks *remarks = g_new0(struct remarks, 1);
    remarks->written = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_mutex_init(&remarks->lock);
    remarks->latest = array_of(struct note);
    g_array_set_clear_func(remarks->latest, note_clear);
    return remarks;
}

void remarks_free(struct remarks *remarks)
{
    if (!remarks)
        return;
    g_hash_table_unref(remarks->written);
    g_mutex_clear(&remarks->lock);
    g_array_unref(remarks->latest);
    g_free(remarks);
}

void remarks_begin_window(struct remarks *remarks, struct rec_writer *writer)
{
    remarks->writer = writer;
    g_hash_table_remove_all(remarks->written);
}

/* One note stands for all processes with the same trouble, so that they do not crowd out others. */
static void note_for_status(struct remarks *remarks, const struct task_info *task,
                            const char *cause)
{
    struct note note = {
        .text = g_strdup_printf("%.*s (pid %u): %s", TASK_NAME_BYTES, task->process_name, task->pid,
                                cause),
        .time_ns = clock_ns(CLOCK_MONOTONIC),
    };
    note.cause = note.text + strlen(note.text) - strlen(cause);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&remarks->lock);
    GArray *latest = remarks->latest;
    for (unsigned i = latest->len; i-- > 0;)
        if (strcmp(g_array_index(latest, struct note, i).cause, cause) == 0)
            g_array_remove_index(latest, i);
    if (latest->len == LATEST_COUNT)
        g_array_remove_index(latest, 0);
    g_array_append_val(latest, note);
}

static void remark(struct remarks *remarks, const struct task_info *task, uint32_t thread,
                   const char *text)
{
    if (!text || !g_hash_table_add(remarks->written, g_strdup_printf("%u %llu %s", task->pid,
                                                                     task->process_start_ns, text)))
        return;
    rec_writer_remark(remarks->writer, &(struct rec_remark){thread, text});
    note_for_status(remarks, task, text);
}

static const char *why_unnamed(const struct process_jit *jit)
{
    struct jit_report report = jit_reader_report(jit->reader);
    if (report.problem || jit->jvm.problem)
        return report.problem ? report.problem : jit->jvm.problem;
    /* A JVM's map does not grow with its code. */
    bool has_names = jit->runtime == RUNTIME_JVM ? jit->jvm.asked_ns : report.has_file;
    return has_names ? runtime_gap_advice(jit->runtime) : runtime_map_advice(jit->runtime);
}

void remarks_explain(struct remarks *remarks, struct process *process,
                     const struct sample_record *sample, uint32_t thread,
                     struct shortcoming shortcoming)
{
    bool about_generated = shortcoming.unnamed_generated_code || shortcoming.cut_in_generated_code;
    if (sample->header.time_ns < process->remarked_ns[about_generated] + LOOK_AGAIN_NS)
        return;
    process->remarked_ns[about_generated] = sample->header.time_ns;

    g_autofree char *python = python_build_remark(process->python);
    remark(remarks, &sample->task, thread, python);
    array_each (struct mapping, mapping, process->mappings) {
        const struct code_file *file = mapping->file;
        if (file)
            remark(remarks, &sample->task, thread,
                   file->problem || !file->elf ? file->problem : elf_file_remark(file->elf));
    }
    const struct process_jit *jit = &process->jit;
    if (shortcoming.unnamed_generated_code && jit->reader)
        remark(remarks, &sample->task, thread, why_unnamed(jit));
    if (shortcoming.cut_in_generated_code && jit->habit == FRAMES_UNLINKED)
        remark(remarks, &sample->task, thread, runtime_frame_pointer_advice(jit->runtime));
}

GPtrArray *remarks_latest(struct remarks *remarks)
{
    GPtrArray *texts = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&remarks->lock);
    array_each (struct note, note, remarks->latest)
        if (clock_ns(CLOCK_MONOTONIC) - note->time_ns < LATEST_FOR_NS)
            g_ptr_array_add(texts, g_strdup(note->text));
    return texts;
}
