/* The parts that a sample goes through on the resolver's thread, from the kernel's record to ours.
 */
#pragma once

#include "flight/watch.h"
#include "metrics/ledger.h"
#include "resolve/identities.h"
#include "resolve/namer.h"
#include "resolve/remarks.h"
#include "resolve/unwinder.h"
#include "resolve/window.h"

struct pipeline {
    const struct programs *programs;
    struct window window;
    struct elf_reader *elf_reader;
    struct kernel_symbols *kernel; /* NULL if they are hidden */
    struct code_files *files;
    struct roots *roots;
    struct processes *processes;
    struct stack_table *stacks;
    struct unwinder *unwinder;
    struct python_codes *python_codes;
    struct namer *namer;
    struct identities *identities;
    struct remarks *remarks;
    struct blocks *blocks;
    struct watch *watch;
    struct errands *errands;
    struct jit_readers *jit_readers;
    struct jvm_maps *jvm_maps;
    struct ledger *ledger;  /* NULL without a metrics file */
    struct stack_copy copy; /* for the sample that comes next */
    uint32_t shed;          /* a set of enum shed_step */
    uint64_t reopened_ns;   /* when files that got no descriptor last had another try */
};

/* Writes a batch's records, in time order, and its scheduler digest to the open window. */
void pipeline_run(struct pipeline *pipeline, struct batch *batch);

void pipeline_cpu_sample(struct pipeline *pipeline, const struct sample_record *sample);

/* The same in steps. The process is NULL if the sample has no user stack, or it is not known. */
struct process *pipeline_process(struct pipeline *pipeline, const struct sample_record *sample);
void pipeline_walk(struct pipeline *pipeline, struct process *process,
                   const struct sample_record *sample, struct walked_stack *stack);
/* The stack's number in the recording; 0 if it is empty. */
uint32_t pipeline_name(struct pipeline *pipeline, struct process *process,
                       const struct sample_record *sample, const struct walked_stack *stack);
