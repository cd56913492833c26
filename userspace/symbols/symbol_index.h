/* The function symbols of one file, sorted by file offset. Names stay in the file. */
#pragma once

#include "symbols/mapped_elf.h"
#include "unwind/cfi.h"

struct symbol_index;

/* Borrows both images; debug may be NULL. Sets remark if a table had to be left out. */
struct symbol_index *symbol_index_new(const struct mapped_elf *image,
                                      const struct mapped_elf *debug, uint64_t max_bytes,
                                      enum elf_remark *remark);
void symbol_index_free(struct symbol_index *index);

/* The name, as the file spells it, and the start of the function that covers offset; or NULL. */
const char *symbol_index_find(const struct symbol_index *index, struct cfi *cfi, uint64_t offset,
                              uint64_t *start);
