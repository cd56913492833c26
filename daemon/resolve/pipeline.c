#include "resolve/pipeline.h"

#include "base/array.h"
#include "resolve/blocks.h"
#include "resolve/lookahead.h"

static void on_mapping(struct pipeline *pipeline, const struct mapping_record *record)
{
    struct mapping mapping = {
        .start = record->start,
        .end = record->start + record->size,
        .offset = record->offset,
        .device = record->device,
        .inode = record->inode,
        .mapped_ns = record->header.time_ns,
    };
    mapping_set_path(&mapping, record->path);
    struct process *misled = processes_map(pipeline->processes, record->pid, &mapping);
    if (misled)
        unwinder_retract(pipeline->unwinder, misled);
}

static void on_kernel_code(struct pipeline *pipeline, const struct record_header *header)
{
    const struct kernel_code_record *record = (const void *)header;
    if (!pipeline->kernel)
        return;
    if (header->kind != RECORD_KERNEL_CODE)
        kernel_symbols_modules_changed(pipeline->kernel);
    else if (record->size)
        kernel_symbols_add(pipeline->kernel, record->address, record->size, record->name);
    else
        kernel_symbols_remove(pipeline->kernel, record->address);
    namer_forget_loaded_code(pipeline->namer);
}

static void on_sample(struct pipeline *pipeline, const struct sample_record *sample)
{
    if (sample->purpose == SAMPLE_BLOCKED)
        blocks_add(pipeline, sample);
    else if (sample->purpose == SAMPLE_WAKER)
        blocks_add_waker(pipeline, sample);
    else
        pipeline_cpu_sample(pipeline, sample);
}

static void on_record(struct pipeline *pipeline, const struct record_header *header)
{
    const void *record = header;
    const struct process_record *process = record;
    switch (header->kind) {
    case RECORD_SAMPLE:
        on_sample(pipeline, record);
        break;
    case RECORD_REGISTERS:
    case RECORD_STACK_PAGE:
    case RECORD_PYTHON_STACK:
        stack_copy_collect(&pipeline->copy, header);
        break;
    case RECORD_PYTHON_CODE:
        python_codes_add(pipeline->python_codes, record);
        break;
    case RECORD_CGROUP:
        identities_add_cgroup(pipeline->identities, record);
        break;
    case RECORD_MAPPING:
        on_mapping(pipeline, record);
        break;
    case RECORD_FORK:
        processes_fork(pipeline->processes, process->parent_pid, process->pid, header->time_ns);
        break;
    case RECORD_EXEC:
        processes_exec(pipeline->processes, process->pid, header->time_ns);
        break;
    case RECORD_LEADER_EXIT:
        processes_leader_exit(pipeline->processes, process->pid);
        break;
    case RECORD_MAPPINGS_LOST:
        processes_lose_events(pipeline->processes, ((const struct loss_record *)record)->until_ns);
        unwinder_retract_all(pipeline->unwinder);
        on_kernel_code(pipeline, header);
        break;
    default:
        on_kernel_code(pipeline, header);
        break;
    }
}

static void count_digest(struct pipeline *pipeline, const struct sched_digest *digest)
{
    g_autofree const char **labels = g_new(const char *, digest->tasks->len);
    const char **next = labels;
    array_each (struct task_info, task, digest->tasks)
        *next++ = identities_metric_labels(pipeline->identities, task);
    ledger_add_digest(pipeline->ledger, digest, labels);
}

static void count_samples(struct pipeline *pipeline, const struct batch *batch)
{
    array_each (struct batch_entry, entry, batch->entries) {
        const struct sample_record *sample = batch_record(batch, entry);
        if (sample->header.kind == RECORD_SAMPLE && sample->purpose == SAMPLE_CPU)
            ledger_add_cpu(pipeline->ledger,
                           identities_metric_labels(pipeline->identities, &sample->task),
                           sample->weight_ns);
    }
}

static void write_digest(struct pipeline *pipeline, const struct batch *batch)
{
    struct sched_digest *digest = batch->digest;
    g_autofree uint32_t *threads = g_new0(uint32_t, digest->tasks->len + 1);
    uint32_t *next = threads + 1;
    array_each (struct task_info, task, digest->tasks)
        *next++ = identities_thread(pipeline->identities, task, batch->until_ns);
    if (pipeline->ledger)
        count_digest(pipeline, digest);
    watch_digest(pipeline->watch, batch, threads, pipeline->window.start_ns);
    sched_digest_write(digest, threads, pipeline->window.writer);
    if (batch->settings.offcpu)
        blocks_add_ongoing(pipeline, digest, threads);
}

void pipeline_run(struct pipeline *pipeline, struct batch *batch)
{
    batch_sort(batch);
    lookahead_run(pipeline, batch);
    array_each (struct batch_entry, entry, batch->entries)
        on_record(pipeline, batch_record(batch, entry));
    pipeline->copy.registers = NULL;
    if (pipeline->ledger && !batch->settings.sched)
        count_samples(pipeline, batch);
    if (batch->digest)
        write_digest(pipeline, batch);
}
