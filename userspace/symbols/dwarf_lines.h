/* A compilation unit's files and lines, in about a fifteenth of the memory that libdw takes. */
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>
#include <stdint.h>

struct dwarf_lines;

/*
 * It outlives the unit's Dwarf, and keeps the files' names in paths. A unit without a readable
 * table gets an empty one. Adds to *rows_read how many rows libdw now holds for it.
 */
struct dwarf_lines *dwarf_lines_new(Dwarf_Die *unit, GStringChunk *paths, size_t *rows_read);
void dwarf_lines_free(struct dwarf_lines *lines);

/* NULL if the unit has no file of that number. */
const char *dwarf_lines_file(const struct dwarf_lines *lines, uint64_t number);
/* Returns the address's file and sets its line, or returns NULL. */
const char *dwarf_lines_find(const struct dwarf_lines *lines, uint64_t address, uint32_t *line);
