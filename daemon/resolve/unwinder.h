/* Finishes the walks that the kernel could not, and teaches it what they met. */
#pragma once

#include "kernel/programs.h"
#include "process/code_files.h"
#include "process/processes.h"
#include "process/roots.h"

/* What the kernel sent ahead of a sample. The pages are in order of address. */
struct stack_copy {
    const struct registers_record *registers;
    const struct stack_page_record *pages[STACK_COPY_PAGES];
    uint32_t page_count;
    const struct python_stack *python; /* NULL if it has no Python frames */
};

static inline bool stack_copy_is_for(const struct stack_copy *copy,
                                     const struct record_header *header)
{
    return copy->registers && copy->registers->header.time_ns == header->time_ns &&
           copy->registers->header.cpu == header->cpu;
}

/* Innermost first. */
struct walked_stack {
    enum unwind_end end;
    uint32_t count;
    __u64 frames[MAX_FRAMES];
};

/* A frame whose mapping is not known. */
enum {
    FRAME_UNMAPPED = 0
};

struct unwinder;

struct unwinder *unwinder_new(const struct programs *programs, struct code_files *files,
                              struct roots *roots, struct processes *processes);
void unwinder_free(struct unwinder *unwinder);

/* Appends the rest of the stack, or with no copy just a leaf if it has none. process may be NULL.
 */
void unwinder_finish(struct unwinder *unwinder, struct process *process,
                     const struct sample_record *sample, const struct stack_copy *copy,
                     struct walked_stack *stack);

/* Gives the kernel the process's code table, if that lacks something. */
void unwinder_teach(struct unwinder *unwinder, struct process *process,
                    const struct sample_record *sample);
/* Takes a table that has become wrong away from the kernel. */
void unwinder_retract(struct unwinder *unwinder, struct process *process);
/* For when the processes are forgotten: their tables name files that nothing holds open. */
void unwinder_retract_all(struct unwinder *unwinder);
