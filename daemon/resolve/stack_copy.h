/* What the kernel sent ahead of a sample whose walk it could not finish. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "python_stack.h"
#include "records.h"

struct stack_copy {
    const struct registers_record *registers;
    const struct stack_page_record *pages[STACK_COPY_PAGES]; /* in order of address */
    uint32_t page_count;
    const struct python_stack *python; /* NULL if it has no Python frames */
};

bool stack_copy_is_for(const struct stack_copy *copy, const struct record_header *header);

/* Takes the records of a batch in time order, and points to those that are part of a copy. */
void stack_copy_collect(struct stack_copy *copy, const struct record_header *record);

/* Turns frame into its caller, or says why the stack ends here. */
enum unwind_end stack_copy_step(const struct stack_copy *copy, struct unwind_frame *frame,
                                const struct unwind_rule *rule);
