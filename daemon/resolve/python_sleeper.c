#include "resolve/python_sleeper.h"

#include <sys/uio.h>

#define PYTHON_FUNCTION static
#define python_repeat(rounds, function, context) \
    for (__u32 round = 0; round < (rounds) && !function(round, context); round++)
#include "python_walk.h"

struct remote_walk {
    struct python_walk walk;
    pid_t tid;
    GPtrArray *codes;
};

static inline bool python_read(struct python_walk *walk, void *to, __u64 size, __u64 address)
{
    struct iovec local = {to, size};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process
    struct iovec remote = {(void *)address, size};
    return address >= PYTHON_LOWEST_ADDRESS &&
           process_vm_readv(((struct remote_walk *)walk)->tid, &local, 1, &remote, 1, 0) ==
               (ssize_t)size;
}

static inline bool python_announce(struct python_walk *walk)
{
    g_ptr_array_add(((struct remote_walk *)walk)->codes,
                    g_memdup2(&walk->record, python_code_bytes(&walk->record)));
    return true;
}

struct python_stack *python_sleeper_read(uint32_t tid, uint64_t thread_pointer, uint64_t seed,
                                         GPtrArray *codes)
{
    struct remote_walk remote = {
        .walk = {.seed = seed, .thread_pointer = thread_pointer},
        .tid = (pid_t)tid,
        .codes = codes,
    };
    python_walk_as_any(&remote.walk);
    const struct python_stack *stack = &remote.walk.stack;
    return stack->count ? g_memdup2(stack, python_stack_bytes(stack)) : NULL;
}
