/* One mapped ELF file: its sections, its code segments and what identifies it. */
#pragma once

#include "base/elf_image.h"
#include "symbols/elf_protocol.h"

struct code_segment {
    uint64_t offset;
    uint64_t address;
    uint64_t size;
};

struct mapped_elf {
    Elf *elf;
    const uint8_t *bytes;
    size_t size;
    GArray *segments; /* struct code_segment, in the file's order and disjoint there */
    struct elf_description description;
    uint32_t debug_link_crc;
    uint64_t inflated_bytes; /* what libdw allocates for the compressed sections */
};

/* The descriptor is not needed afterwards. NULL if it is no ELF file. */
struct mapped_elf *mapped_elf_new(int fd, uint64_t max_inflated_bytes);
void mapped_elf_free(struct mapped_elf *image);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Elf, elf_end)

/* Makes each offset of code equal to its address. A separate debug file has lost the real ones. */
void mapped_elf_use_addresses(struct mapped_elf *image);

/* Takes the file's pages out of resident memory. Pointers into them stay valid. Accepts NULL. */
void mapped_elf_drop_pages(const struct mapped_elf *image);

uint32_t mapped_elf_crc(const struct mapped_elf *image);

/* Between a file offset and a virtual address, for code only. */
bool mapped_elf_address(const struct mapped_elf *image, uint64_t offset, uint64_t *address);
bool mapped_elf_offset(const struct mapped_elf *image, uint64_t address, uint64_t *offset);

/* A section's contents as they are in the file, or NULL. */
const Elf_Data *mapped_elf_section_data(const struct mapped_elf *image, const char *name);

/* The string at offset in a table; NULL if it is empty or not all there. */
const char *elf_string(const Elf_Data *strings, uint64_t offset);
