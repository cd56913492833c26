/* Which hits of a probe are wanted, and which of their stacks. It travels as the link's cookie. */
#pragma once

#include <linux/types.h>

union probe_filter {
    __u64 cookie;
    struct {
        __u32 pid;          /* 0 for all */
        __u16 cpu_plus_one; /* 0 for all */
        __u8 kernel_stack, user_stack;
    };
};
