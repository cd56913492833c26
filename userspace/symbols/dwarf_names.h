/* Inlined calls, files and lines from DWARF. Each compilation unit is indexed when first needed. */
#pragma once

#include "symbols/mapped_elf.h"

struct dwarf_names;

/* Borrows both images; alt may be NULL. Returns NULL if libdw cannot read them. */
struct dwarf_names *dwarf_names_new(const struct mapped_elf *image, const struct mapped_elf *alt);
void dwarf_names_free(struct dwarf_names *names);

/*
 * Appends the frames (struct source_frame) at a virtual address, outermost first, with their
 * strings in strings. The outermost function is NULL where DWARF has only a line, as for assembly.
 */
void dwarf_names_find(struct dwarf_names *names, uint64_t address, GArray *frames,
                      GStringChunk *strings);

/*
 * Frees what libdw has piled up. Frames stay valid, since their strings belong to the images, to
 * names or to the caller. After false, names can only be freed.
 */
bool dwarf_names_tidy(struct dwarf_names *names);
