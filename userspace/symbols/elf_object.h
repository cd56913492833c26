/* The child's view of one file with its debug files. Every index is built when first needed. */
#pragma once

#include "symbols/elf_protocol.h"

struct elf_object;

/* Descriptors are not needed after a call. NULL if it is no ELF file. */
struct elf_object *elf_object_new(int fd, uint64_t memory_bytes, bool by_address);
void elf_object_free(struct elf_object *object);

const struct elf_description *elf_object_description(const struct elf_object *object);
enum elf_remark elf_object_remark(const struct elf_object *object);

/* These come before any look-up. They return NULL if the file belongs to another build. */
const struct elf_description *elf_object_attach_debug(struct elf_object *object, int fd,
                                                      bool skip_checksum);
const struct elf_description *elf_object_attach_alt(struct elf_object *object, int fd);

/* Appends the rows (struct unwind_row) of a page. */
void elf_object_rules(struct elf_object *object, uint64_t page_offset, GArray *rows);

/* Whether DWARF has anything to add there. Go code needs none. */
bool elf_object_wants_dwarf(struct elf_object *object, uint64_t offset);

/* Appends an encoded name. */
void elf_object_name(struct elf_object *object, uint64_t offset, bool with_dwarf,
                     GByteArray *reply);

/* What its compressed DWARF takes once it is used, until the object is freed. */
uint64_t elf_object_inflated_bytes(const struct elf_object *object);

/* Returns whether libdw had cached anything. DWARF that loses its cache too often is given up. */
bool elf_object_drop_dwarf_cache(struct elf_object *object);
void elf_object_drop_pages(const struct elf_object *object);
