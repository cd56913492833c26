/* The threads that wait for the disk, which may never answer. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

pthread_t disk_thread_start(void *run(void *data), void *data);

/* False if it hangs, or takes longer than a service has to stop. It then goes on running. */
bool disk_thread_join(pthread_t thread);
