/* Unwind rules from an ELF file's call frame information. Runs in the sandboxed child. */
#pragma once

#include <glib.h>
#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

#include "unwind_rule.h"

struct cfi;
struct pclntab;

/* All are borrowed. debug, the separate debug file, and go may be NULL. */
struct cfi *cfi_new(Elf *elf, Elf *debug, const struct pclntab *go);
void cfi_free(struct cfi *cfi);

/*
 * Appends the rows (struct unwind_row) of the size bytes at a virtual address, with starts counted
 * from that address. They cover all of it, and neighbours differ.
 */
void cfi_rows(struct cfi *cfi, uint64_t address, uint32_t size, GArray *rows);

/* The virtual address at which the function around address starts. */
bool cfi_function_start(struct cfi *cfi, uint64_t address, uint64_t *start);
