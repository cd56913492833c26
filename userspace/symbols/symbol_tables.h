/* Finds the symbol tables of an ELF file, wherever it keeps them. */
#pragma once

#include "symbols/mapped_elf.h"

struct symbol_table {
    Elf *elf;
    Elf_Data *symbols;
    const Elf_Data *strings;
    size_t count;
    bool exports_only; /* other functions may lie between its symbols */
};

/* type is SHT_SYMTAB or SHT_DYNSYM. The count is 0 if there is none. */
struct symbol_table symbol_table_of_type(Elf *elf, uint32_t type);

/* Finds the exports as the dynamic linker does, with no need for section headers. */
struct symbol_table symbol_table_of_segments(Elf *elf);

/* The ELF file inside .gnu_debugdata. NULL if it is damaged or inflates to more than max_bytes. */
GByteArray *mini_debug_inflate(const Elf_Data *packed, size_t max_bytes);
