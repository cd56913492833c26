/* Copies the stack of a thread that is still blocked, as the kernel would at its return. */
#pragma once

#include "base/errand.h"
#include "resolve/unwinder.h"

struct sleeper_copy {
    int link_fd;
    bool taken;
    struct sample_record sample;
    struct registers_record registers;
    struct stack_page_record *pages;
    uint64_t hash_seed;
    struct python_stack *python;
    GPtrArray *python_codes; /* struct python_code_record */
    struct stack_copy copy;
};

/* NULL if the thread is gone or ran meanwhile, or if its memory cannot be read in time. */
struct sleeper_copy *sleeper_copy_take(const struct programs *programs, struct errands *errands,
                                       uint32_t tid);
void sleeper_copy_free(void *sleeper);
