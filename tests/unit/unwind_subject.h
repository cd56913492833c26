/* An ELF file opened as the sandboxed child does, with its sources of unwind rules. */
#pragma once

#include "symbols/pclntab.h"
#include "unwind/cfi.h"

struct unwind_subject {
    GBytes *bytes;
    Elf *elf;
    struct pclntab *go;
    struct cfi *cfi;
    GHashTable *pages;
};

/* A private copy of a file's bytes. */
char *unwind_subject_contents(const char *path, size_t *size);
/* Takes bytes. */
struct unwind_subject *unwind_subject_new(GBytes *bytes);
struct unwind_subject *unwind_subject_open(const char *path);
void unwind_subject_free(struct unwind_subject *file);
typedef struct unwind_subject UnwindSubject;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(UnwindSubject, unwind_subject_free)

/* Also checks the order of the rows of the address's page. */
struct unwind_rule unwind_subject_rule(struct unwind_subject *file, uint64_t address);

/* The path of what tests/fixtures/unwind.mk has built. */
char *unwind_fixture(const char *name);

/* The lines that a command prints. It must succeed. */
char **output_lines(const char *format, ...) G_GNUC_PRINTF(1, 2);
