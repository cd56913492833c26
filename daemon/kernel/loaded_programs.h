#pragma once

#include "symbols/kernel_symbols.h"

/*
 * Gives the BPF programs that are already loaded their true sizes. kallsyms has none, so a seccomp
 * filter that lies right after a program would take its name.
 */
void loaded_programs_describe(struct kernel_symbols *symbols);
