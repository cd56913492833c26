/* The function table that every Go program carries, stripped or not. Runs in the sandboxed child.
 */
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
