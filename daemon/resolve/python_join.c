#include "resolve/python_join.h"

#include <string.h>

#include "base/array.h"

struct python_build python_in_mapping(const struct mapping *mapping)
{
    return mapping->file && mapping->file->elf ? elf_file_python(mapping->file->elf)
                                               : (struct python_build){0};
}

struct python_build python_in_process(const struct process *process)
{
    array_each (struct mapping, mapping, process->mappings)
        if (python_in_mapping(mapping).variant)
            return python_in_mapping(mapping);
    return (struct python_build){0};
}

void python_join_begin(struct python_join *join, const struct python_stack *read,
                       const struct process *process, uint32_t frame_limit)
{
    python_stack_clear(&join->stack);
    if (read)
        memcpy(&join->stack, read, python_stack_bytes(read));
    join->confirmed =
        read && process && python_build_minor(python_in_process(process)) == read->minor;
    join->frame_limit = frame_limit;
}

static void join_frames(struct python_join *join, uint64_t low, uint64_t high, bool replaces,
                        struct walked_stack *stack)
{
    struct python_stack *python = &join->stack;
    python->just_joined = false;
    for (uint64_t frame; join->confirmed && (frame = python_stack_take(python, low, high));) {
        stack->count -= replaces && !python->just_joined;
        python->just_joined = true;
        bool is_full = stack->count >= join->frame_limit;
        if (!is_full)
            stack->frames[stack->count++] = frame;
        if (is_full || python_stack_ends_cut(python)) {
            stack->end = UNWIND_CUT_TOO_DEEP;
            return;
        }
    }
}

void python_join_at(struct python_join *join, const struct mapping *mapping, uint64_t low,
                    uint64_t high, bool by_rule, struct walked_stack *stack)
{
    if (!join->stack.count)
        return;
    join->confirmed |= python_build_minor(python_in_mapping(mapping)) == join->stack.minor;
    join_frames(join, low, high, by_rule, stack);
}

void python_join_end(struct python_join *join, struct walked_stack *stack)
{
    if (stack->end != UNWIND_WHOLE && stack->end != UNWIND_CUT_TOO_DEEP)
        join_frames(join, 0, UINT64_MAX, false, stack);
}
