/* Joins Python frames to the native frames that the daemon finds in a stack copy. */
#pragma once

#include "resolve/unwinder.h"

/* The interpreter that a mapping holds, if a stack has met it. */
struct python_build python_in_mapping(const struct mapping *mapping);
struct python_build python_in_process(const struct process *process);

struct python_join {
    bool confirmed; /* the process has the version that the frames were read as */
    uint32_t frame_limit;
    struct python_stack stack;
};

/* read and process may be NULL. */
void python_join_begin(struct python_join *join, const struct python_stack *read,
                       const struct process *process, uint32_t frame_limit);
/* After each step from a native frame in mapping, which had the stack from low up to high. */
void python_join_at(struct python_join *join, const struct mapping *mapping, uint64_t low,
                    uint64_t high, bool by_rule, struct walked_stack *stack);
/* The frames beyond a cut in the native stack are still its callers. */
void python_join_end(struct python_join *join, struct walked_stack *stack);
