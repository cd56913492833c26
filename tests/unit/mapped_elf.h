/* An ELF file opened as the sandboxed child does, with its sources of unwind rules. */
#pragma once

#include "symbols/pclntab.h"
#include "unwind/cfi.h"

struct mapped_elf {
    GBytes *bytes;
    Elf *elf;
    struct pclntab *go;
    struct cfi *cfi;
    GHashTable *pages;
};

/* A private copy of a file's bytes. */
char *mapped_elf_contents(const char *path, size_t *size);
/* Takes bytes. */
struct mapped_elf *mapped_elf_new(GBytes *bytes);
struct mapped_elf *mapped_elf_open(const char *path);
void mapped_elf_free(struct mapped_elf *file);
typedef struct mapped_elf MappedElf;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MappedElf, mapped_elf_free)

/* Also checks the order of the rows of the address's page. */
struct unwind_rule mapped_elf_rule(struct mapped_elf *file, uint64_t address);

/* The path of what tests/fixtures/unwind.mk has built. */
char *unwind_fixture(const char *name);

/* The lines that a command prints. It must succeed. */
char **output_lines(const char *format, ...) G_GNUC_PRINTF(1, 2);
