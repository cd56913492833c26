/* Names of kernel code, with modules and BPF programs. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct kernel_symbols;

/* Reads a file in the format of /proc/kallsyms. Fails if it hides the addresses. */
struct kernel_symbols *kernel_symbols_new(const char *path, GError **error);
void kernel_symbols_free(struct kernel_symbols *symbols);

struct kernel_name {
    const char *function;
    const char *module; /* NULL for the kernel itself */
    uint64_t offset;    /* from the function's start, so that it tells nothing of the layout */
};

/* Strings are valid until the next call. */
bool kernel_symbols_find(struct kernel_symbols *symbols, uint64_t address,
                         struct kernel_name *name);

/* Code that the kernel announces as it comes and goes (PERF_RECORD_KSYMBOL). */
void kernel_symbols_add(struct kernel_symbols *symbols, uint64_t address, uint64_t size,
                        const char *function);
void kernel_symbols_remove(struct kernel_symbols *symbols, uint64_t address);

/* A module was loaded or unloaded: the file is read again when next needed. */
void kernel_symbols_modules_changed(struct kernel_symbols *symbols);

/* Whether the code at address belongs to the kernel itself, and so keeps its name for good. */
bool kernel_symbols_is_permanent(const struct kernel_symbols *symbols, uint64_t address);
