/* Unwind rules worked out from the instructions of code that has no call frame information. */
#pragma once

#include "base/elf_image.h"
#include "unwind/rule_rows.h"

struct bare_code {
    struct bytes bytes; /* from the start of an instruction */
    uint64_t start;
    uint64_t program_entry;
    const GArray *function_starts; /* uint64_t, sorted: those that are known, or NULL */
    /* The rule at an address outside the code, or UNWIND_NO_RULES. */
    struct unwind_rule (*rule_outside)(void *context, uint64_t address);
    void *context;
    bool is_one_function;
    bool new_stack_is_outermost; /* where it switches stacks, it leaves its caller for good */
    enum unwind_kind unproven;   /* for instructions whose frame stays unknown */
};

/* Appends rows (struct unwind_row) that cover the code, with starts counted from its start. */
void code_rules(const struct bare_code *code, GArray *rows);
