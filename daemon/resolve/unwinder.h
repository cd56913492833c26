/* Finishes the walks that the kernel could not, and teaches it what they met. */
#pragma once

#include "kernel/programs.h"
#include "process/code_files.h"
#include "process/processes.h"
#include "process/roots.h"
#include "resolve/stack_copy.h"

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

/* What to add to an address in the mapping for its frame. */
uint64_t unwinder_to_frame(const struct mapping *mapping);
/* For a frame in a file; NULL if its page has yet to be learned. */
const struct unwind_rule *unwinder_known_rule(const struct unwinder *unwinder, uint64_t frame);
/* Learns the pages of an array of frames in files that are mapped, and empties it. */
void unwinder_learn(struct unwinder *unwinder, GArray *frames);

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
