/* One section of DWARF call frame information, read by libdw. */
#pragma once

#include <libelf.h>
#include <stdbool.h>

#include "unwind/rule_rows.h"

struct dwarf_frames;

/* Both borrow elf, and return NULL if it has no such section that can be read. */
struct dwarf_frames *dwarf_frames_new_eh(Elf *elf);
struct dwarf_frames *dwarf_frames_new_debug(Elf *elf);
void dwarf_frames_free(struct dwarf_frames *frames);

/* The rule at address, which holds up to *end. False if no entry covers the address. */
bool dwarf_frames_rule(struct dwarf_frames *frames, uint64_t address, struct unwind_rule *rule,
                       uint64_t *end);

/* From the last entry's start at or before address, or 0, to the next one's, or UINT64_MAX. */
struct extent dwarf_frames_starts_around(const struct dwarf_frames *frames, uint64_t address);
