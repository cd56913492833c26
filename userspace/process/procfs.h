/* What /proc says about a process. A thread's id serves as well as the process's. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "process/mapping.h"

/* Fails unless /proc belongs to this process's PID namespace. */
bool procfs_check(GError **error);

/* Of pid_t. */
GArray *procfs_list_processes(void);

/*
 * Its executable mappings, and where its stack starts, which tells one run of a program from the
 * next. NULL if it has none, is gone, or ran exec meanwhile.
 */
struct mappings *procfs_read_mappings(pid_t pid, uint64_t *stack_start);

/* The size of its executable mappings. Unlike reading them, this cannot hang. */
uint64_t procfs_read_code_kib(pid_t pid);

/* True also for a zombie. */
bool procfs_has_ended(pid_t pid);

/* The resident pages of the files that it maps. */
uint64_t procfs_read_file_bytes(pid_t pid);

struct process_usage {
    uint64_t resident_bytes, cpu_ns;
};
/* The CPU time includes the children that it has waited for. */
struct process_usage procfs_read_usage(pid_t pid);
