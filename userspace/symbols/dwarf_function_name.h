#pragma once

#include <elfutils/libdw.h>
#include <glib.h>

/* The name of a function or an inlined call in unit, qualified as its symbol would be; or NULL. */
const char *dwarf_function_name(Dwarf_Die *unit, Dwarf_Die *function, GStringChunk *strings);
