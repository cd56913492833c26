#include "resolve/stack_copy.h"

#include "unwind_step.h"

bool stack_copy_is_for(const struct stack_copy *copy, const struct record_header *header)
{
    return copy->registers && copy->registers->header.time_ns == header->time_ns &&
           copy->registers->header.cpu == header->cpu;
}

void stack_copy_collect(struct stack_copy *copy, const struct record_header *record)
{
    if (record->kind == RECORD_REGISTERS) {
        copy->registers = (const void *)record;
        copy->page_count = 0;
        copy->python = NULL;
    } else if (record->kind == RECORD_STACK_PAGE && stack_copy_is_for(copy, record) &&
               copy->page_count < STACK_COPY_PAGES) {
        copy->pages[copy->page_count++] = (const void *)record;
    } else if (record->kind == RECORD_PYTHON_STACK && stack_copy_is_for(copy, record)) {
        copy->python = (const void *)record;
    }
}

static inline bool unwind_read(void *stack, __u64 address, __u64 *value)
{
    const struct stack_copy *copy = stack;
    if (!copy->page_count || address % sizeof(*value))
        return false;
    /* Pages that could not be read are left out, so the right one is here or before. */
    uint64_t index =
        MIN((address - copy->pages[0]->address) / STACK_PAGE_BYTES, copy->page_count - 1);
    while (index && copy->pages[index]->address > address)
        index--;
    uint64_t offset = address - copy->pages[index]->address;
    if (offset >= STACK_PAGE_BYTES)
        return false;
    *value = copy->pages[index]->words[offset / sizeof(*value)];
    return true;
}

enum unwind_end stack_copy_step(const struct stack_copy *copy, struct unwind_frame *frame,
                                const struct unwind_rule *rule)
{
    return unwind_step(frame, rule, (void *)copy);
}
