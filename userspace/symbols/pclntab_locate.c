#include "symbols/pclntab_locate.h"

#include <string.h>

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

/* Words of the runtime's moduledata, whose first word points to the table. */
enum {
    MODULE_NAMES = 1,
    MODULE_TEXT = 22,
    MODULE_FUNCDATA_1_18 = 38,
    MODULE_FUNCDATA_1_20 = 40,
};

/* A program may embed other Go programs, and each candidate costs a search of its data. */
enum {
    MAX_CANDIDATES = 64
};

struct search {
    Elf *elf;
    struct bytes relocations;
    int candidates;
};

static struct bytes relocations_of(Elf *elf)
{
    GElf_Phdr segment;
    int index = 0;
    if (!elf_image_next_segment(elf, PT_DYNAMIC, &index, &segment))
        return (struct bytes){0};
    struct bytes dynamic = elf_image_segment(elf, &segment);
    struct bytes relocations = {0};
    uint64_t size = 0;
    for (uint64_t at = 0, tag; (tag = bytes_number(dynamic, at, 8)); at += sizeof(Elf64_Dyn)) {
        if (tag == DT_RELA)
            relocations = elf_image_at(elf, bytes_number(dynamic, at + 8, 8));
        else if (tag == DT_RELASZ)
            size = bytes_number(dynamic, at + 8, 8);
    }
    if (size < relocations.size)
        relocations.size = size;
    return relocations;
}

static bool next_relocation(struct bytes *relocations, Elf64_Rela *relocation)
{
    if (relocations->size < sizeof(*relocation))
        return false;
    memcpy(relocation, relocations->data, sizeof(*relocation));
    *relocations = bytes_from(*relocations, sizeof(*relocation));
    return true;
}

/* Some linkers leave a position-independent program's pointers to its relocations alone. */
static uint64_t pointer_in(const struct search *search, uint64_t module, uint64_t word)
{
    uint64_t address = module + 8 * word;
    uint64_t value = bytes_number(elf_image_at(search->elf, address), 0, 8);
    Elf64_Rela relocation;
    for (struct bytes rest = search->relocations; !value && next_relocation(&rest, &relocation);)
        if (relocation.r_offset == address)
            value = relocation.r_addend;
    return value;
}

static bool find_module(const struct search *search, uint64_t table, uint64_t names,
                        uint64_t *module)
{
    Elf64_Rela relocation;
    for (struct bytes rest = search->relocations; next_relocation(&rest, &relocation);) {
        *module = relocation.r_offset;
        if ((uint64_t)relocation.r_addend == table &&
            pointer_in(search, *module, MODULE_NAMES) == names)
            return true;
    }
    GElf_Phdr segment;
    for (int i = 0; elf_image_next_segment(search->elf, PT_LOAD, &i, &segment);) {
        if (!(segment.p_flags & PF_W))
            continue;
        struct bytes data = elf_image_segment(search->elf, &segment);
        for (uint64_t at = -segment.p_vaddr % 8; at < data.size; at += 8) {
            *module = segment.p_vaddr + at;
            if (bytes_number(data, at, 8) == table && bytes_number(data, at + 8, 8) == names)
                return true;
        }
    }
    return false;
}

static bool is_header(struct bytes table)
{
    uint64_t magic = bytes_number(table, 0, 4);
    return (magic == MAGIC_1_18 || magic == MAGIC_1_20) && bytes_number(table, 4, 2) == 0 &&
           bytes_number(table, 7, 1) == 8;
}

static bool try_table(struct search *search, uint64_t address, struct pclntab_location *location)
{
    struct bytes table = elf_image_at(search->elf, address);
    uint64_t names = address + bytes_number(table, 8UL * PCLNTAB_NAMES, 8);
    uint64_t module;
    if (!is_header(table) || ++search->candidates > MAX_CANDIDATES ||
        !find_module(search, address, names, &module))
        return false;
    bool since_1_20 = bytes_number(table, 0, 4) == MAGIC_1_20;
    uint64_t funcdata =
        pointer_in(search, module, since_1_20 ? MODULE_FUNCDATA_1_20 : MODULE_FUNCDATA_1_18);
    *location =
        (struct pclntab_location){table, since_1_20, pointer_in(search, module, MODULE_TEXT),
                                  elf_image_at(search->elf, funcdata)};
    return true;
}

/* An external linker may merge the table into another section. */
static bool scan_for_table(struct search *search, struct pclntab_location *location)
{
    GElf_Phdr segment;
    for (int i = 0; elf_image_next_segment(search->elf, PT_LOAD, &i, &segment);) {
        struct bytes data = elf_image_segment(search->elf, &segment);
        for (uint64_t at = -segment.p_vaddr % 8; at < data.size; at += 8)
            if (is_header(bytes_from(data, at)) &&
                try_table(search, segment.p_vaddr + at, location))
                return true;
    }
    return false;
}

bool pclntab_locate(Elf *elf, struct pclntab_location *location)
{
    GElf_Shdr section;
    bool may_be_go = !elf_nextscn(elf, NULL) || elf_image_section(elf, ".go.buildinfo", &section);
    if (!may_be_go || gelf_getclass(elf) != ELFCLASS64)
        return false;
    struct search search = {.elf = elf, .relocations = relocations_of(elf)};
    if (elf_image_section(elf, ".gopclntab", &section) ||
        elf_image_section(elf, ".data.rel.ro.gopclntab", &section))
        return try_table(&search, section.sh_addr, location);
    return scan_for_table(&search, location);
}
