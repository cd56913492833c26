/* The text symbols of a kallsyms file, packed: a kernel has over 100,000. */
#pragma once

#include "symbols/kernel_symbols.h"

struct kernel_table;

/* For code that can go away by itself, such as a BPF program. size is an upper bound. */
typedef void kernel_transient_fn(void *context, uint64_t address, uint64_t size,
                                 const char *function);

/* Transient code is not kept, but given to transient unless that is NULL. */
struct kernel_table *kernel_table_read(const char *path, kernel_transient_fn *transient,
                                       void *context, GError **error);
void kernel_table_free(struct kernel_table *table);

/* Strings are valid until the next call. */
bool kernel_table_find(struct kernel_table *table, uint64_t address, struct kernel_name *name);

/* Whether address is in the text of the kernel itself. */
bool kernel_table_is_core(const struct kernel_table *table, uint64_t address);
