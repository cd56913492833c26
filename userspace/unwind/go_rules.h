/* Unwind rules of Go functions, from the stack heights in their table. */
#pragma once

#include "symbols/pclntab.h"
#include "unwind/rule_rows.h"

/*
 * Appends the function's rows (struct unwind_row), with starts counted from its start, and returns
 * the size of its code: 0 if the table does not describe it.
 */
uint32_t go_rules(Elf *elf, const struct pclntab *table, const struct go_function *function,
                  GArray *rows);
