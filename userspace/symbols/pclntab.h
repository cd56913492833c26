/* The function table of every Go program, stripped or not. Runs in the sandboxed child. */
#pragma once

#include <glib.h>
#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

#include "symbols/source_frame.h"

struct pclntab;

/* Borrows elf. NULL if it has no table that can be read. */
struct pclntab *pclntab_new(Elf *elf);
void pclntab_free(struct pclntab *table);

/*
 * Appends the frames (struct source_frame) at a virtual address, outermost first, and gives the
 * function's start. The strings live as long as the table.
 */
bool pclntab_name(const struct pclntab *table, uint64_t address, uint64_t *start, GArray *frames);

struct go_function {
    const char *name;
    uint64_t start;
    uint64_t next;    /* where the table's next function starts */
    bool is_top;      /* Go's own tracebacks end here */
    bool writes_sp;   /* in ways that its heights do not describe */
    uint32_t heights; /* for pclntab_heights */
};

/* The addresses that the table spans. Padding and C code may lie between its functions. */
void pclntab_span(const struct pclntab *table, uint64_t *start, uint64_t *end);

/* The last function that starts at or before address, which must be within the span. */
bool pclntab_function(const struct pclntab *table, uint64_t address, struct go_function *function);

/* Up to end, counted from its start, a function has moved the stack pointer down by bytes. */
struct go_height {
    uint32_t end;
    int32_t bytes;
};

/* Appends the function's heights (struct go_height). The last one ends where its code does. */
void pclntab_heights(const struct pclntab *table, const struct go_function *function,
                     GArray *heights);

/* Whether the program exports Go functions for C to call. */
bool pclntab_has_callbacks(const struct pclntab *table);
