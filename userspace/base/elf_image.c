#include "base/elf_image.h"

#include <glib.h>

bool elf_image_next_segment(Elf *elf, uint32_t type, int *index, GElf_Phdr *segment)
{
    while (gelf_getphdr(elf, (*index)++, segment))
        if (segment->p_type == type)
            return true;
    return false;
}

struct bytes elf_image_segment(Elf *elf, const GElf_Phdr *segment)
{
    struct bytes file = {0};
    file.data = (const uint8_t *)elf_rawfile(elf, &file.size);
    struct bytes bytes = bytes_from(file, segment->p_offset);
    bytes.size = MIN(bytes.size, segment->p_filesz);
    return bytes;
}

struct bytes elf_image_at(Elf *elf, uint64_t address)
{
    GElf_Phdr segment;
    for (int i = 0; elf_image_next_segment(elf, PT_LOAD, &i, &segment);)
        if (address - segment.p_vaddr < segment.p_filesz)
            return bytes_from(elf_image_segment(elf, &segment), address - segment.p_vaddr);
    return (struct bytes){0};
}

Elf_Scn *elf_image_section(Elf *elf, const char *name, GElf_Shdr *header)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names))
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, header) && header->sh_type != SHT_NOBITS &&
            !g_strcmp0(elf_strptr(elf, names, header->sh_name), name))
            return section;
    return NULL;
}
