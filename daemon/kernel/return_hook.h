/* Where a program can run as a thread comes back from a block, on a kernel with no tracepoint
 * there. */
#pragma once

/* The name that the compiler gave finish_task_switch(), or NULL. The caller frees it. */
char *return_hook_function(void);
