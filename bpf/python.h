/* The kernel's side of the Python walk. */
#pragma once

#include "arch_registers.h"
#include "stack_map.h"

#define PYTHON_FUNCTION __noinline
#define python_repeat(rounds, function, context) bpf_loop(rounds, function, context, 0)
#include "python_walk.h"

struct python_sent python_sent;

static inline bool python_read(struct python_walk *walk, void *to, __u64 size, __u64 address)
{
    (void)walk;
    return address >= PYTHON_LOWEST_ADDRESS &&
           bpf_probe_read_user(to, size, (const void *)address) == 0;
}

/* Marked only once it is in the ring, so that no sample that needs it can come first. */
static inline bool python_announce(struct python_walk *walk)
{
    struct python_code_record *record = &walk->record;
    __u64 *set = python_sent.sets[(record->id >> PYTHON_PLACE_BITS) % PYTHON_SENT_SETS];
    if (set[0] == record->id || set[1] == record->id)
        return true;
    record->header = record_header_now(RECORD_PYTHON_CODE);
    __u64 size = python_code_bytes(record);
    barrier_var(size);
    if (size > sizeof(*record) || !sample_ring_has_spare(size) || !sample_ring_send(record, size))
        return false;
    set[1] = set[0];
    set[0] = record->id;
    return true;
}

static __always_inline void begin_python_walk(struct python_walk *walk)
{
    python_stack_clear(&walk->stack);
    walk->seed = stack_hash_seed;
    walk->thread_pointer = arch_control_block(bpf_get_current_task_btf());
}

/* For the daemon to join to the native frames that it finds in a stack copy. */
static __always_inline void send_python_stack(struct python_walk *walk,
                                              const struct record_header *header)
{
    struct python_stack *stack = &walk->stack;
    stack->header = *header;
    stack->header.kind = RECORD_PYTHON_STACK;
    __u64 size = python_stack_bytes(stack);
    barrier_var(size);
    if (stack->count && size <= sizeof(*stack))
        sample_ring_send(stack, size);
}
