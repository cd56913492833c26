/* An untrusted ELF file's bytes, by the virtual addresses that they are loaded at. */
#pragma once

#include <gelf.h>
#include <stdbool.h>
#include <stdint.h>

struct bytes {
    const uint8_t *data;
    size_t size;
};

/* What follows the first offset bytes; empty if nothing does. */
static inline struct bytes bytes_from(struct bytes bytes, uint64_t offset)
{
    return offset < bytes.size ? (struct bytes){bytes.data + offset, bytes.size - offset}
                               : (struct bytes){0};
}

/* The little-endian number of up to eight bytes at offset; 0 if it is out of bounds. */
static inline uint64_t bytes_number(struct bytes bytes, uint64_t offset, size_t size)
{
    uint64_t value = 0;
    if (bytes.data && offset < bytes.size && size <= bytes.size - offset)
        __builtin_memcpy(&value, bytes.data + offset, size);
    return value;
}

/* Steps through the segments of a type. *index starts at 0. */
bool elf_image_next_segment(Elf *elf, uint32_t type, int *index, GElf_Phdr *segment);
/* As much of the segment as the file has. */
struct bytes elf_image_segment(Elf *elf, const GElf_Phdr *segment);
/* From address to the end of its segment; empty if the file has nothing there. */
struct bytes elf_image_at(Elf *elf, uint64_t address);
/* NULL if no section of that name has contents. */
Elf_Scn *elf_image_section(Elf *elf, const char *name, GElf_Shdr *header);
