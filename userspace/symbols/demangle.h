#pragma once

#include <glib.h>

/*
 * Appends a symbol as a programmer writes it: without a version, C++ without parameter lists, Rust
 * without hashes. Stops once text is longer than ELF_MAX_TEXT.
 */
void demangle_append(GString *text, const char *symbol);
