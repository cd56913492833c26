#include "resolve/relief.h"

#include <malloc.h>

#include "base/array.h"
#include "budget/shedding.h"

#define IDLE_NS (2 * NS_PER_S)
#define OPEN_AGAIN_NS (10 * NS_PER_S)

enum {
    FLIGHT_SHRINKS_BY = 4,
    CACHES_SHRINK_BY = 2
};

uint64_t relief_share(const struct pipeline *pipeline, uint64_t bytes)
{
    return shed_has(pipeline->shed, SHED_CACHES) ? bytes / CACHES_SHRINK_BY : bytes;
}

void relief_set_steps(struct pipeline *pipeline, uint32_t steps)
{
    uint32_t changed = steps ^ pipeline->shed;
    if (!changed)
        return;
    pipeline->shed = steps;
    const struct budget *budget = &pipeline->programs->budget;
    watch_set_memory(pipeline->watch,
                     budget->flight_bytes /
                         (shed_has(steps, SHED_FLIGHT_RECORDER) ? FLIGHT_SHRINKS_BY : 1));
    jit_readers_set_memory(pipeline->jit_readers, relief_share(pipeline, budget->jit_bytes));
    if (shed_has(changed, SHED_INLINES)) {
        elf_reader_use_dwarf(pipeline->elf_reader, !shed_has(steps, SHED_INLINES));
        namer_forget_names(pipeline->namer);
    }
    malloc_trim(0);
}

void relief_lend_spare(struct pipeline *pipeline, uint64_t spare_bytes)
{
    uint64_t loan_bytes = pipeline->programs->budget.elf_reader_loan_bytes;
    if (pipeline->shed || spare_bytes < 2 * loan_bytes)
        elf_reader_lend(pipeline->elf_reader, 0);
    else if (spare_bytes >= 3 * loan_bytes)
        elf_reader_lend(pipeline->elf_reader, loan_bytes);
}

struct review {
    struct pipeline *pipeline;
    uint64_t now_ns;
    bool forgets_idle, reopens;
};

static bool lacks_a_descriptor(const struct process *process)
{
    array_each (struct mapping, mapping, process->mappings)
        if (mapping->file && mapping->file->lacks_descriptor)
            return true;
    return false;
}

static bool lets_go(struct process *process, void *context)
{
    const struct review *review = context;
    uint64_t used_ns = MAX(process->sampled_ns, process->complete_since_ns);
    bool goes = (review->forgets_idle && used_ns + IDLE_NS < review->now_ns) ||
                (review->reopens && lacks_a_descriptor(process));
    if (goes && process->table.version)
        unwinder_retract(review->pipeline->unwinder, process);
    return goes;
}

void relief_forget_processes(struct pipeline *pipeline, uint64_t now_ns)
{
    struct review review = {pipeline, now_ns, shed_has(pipeline->shed, SHED_CACHES), false};
    if (now_ns - pipeline->reopened_ns >= OPEN_AGAIN_NS) {
        pipeline->reopened_ns = now_ns;
        review.reopens = code_files_await_descriptors(pipeline->files);
    }
    if (review.forgets_idle || review.reopens)
        processes_forget(pipeline->processes, lets_go, &review);
}
