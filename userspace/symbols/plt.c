#include "symbols/plt.h"

#include <string.h>

#include "symbols/symbol_tables.h"

enum {
    STUB_BYTES = 16,
    SHORT_STUB_BYTES = 8,
};

struct code {
    const uint8_t *bytes;
    size_t size;
    size_t at;
};

/* Steps over an instruction if it is next. Its 32-bit operand, if it has one, goes to operand. */
static bool accept(struct code *code, const char *opcode, int32_t *operand)
{
    size_t length = strlen(opcode);
    size_t whole = length + (operand ? sizeof(*operand) : 0);
    if (code->at + whole > code->size || memcmp(code->bytes + code->at, opcode, length) != 0)
        return false;
    if (operand)
        memcpy(operand, code->bytes + code->at + length, sizeof(*operand));
    code->at += whole;
    return true;
}

static Elf_Data *relocations(const struct mapped_elf *image, const char *name, int *count)
{
    GElf_Shdr header;
    Elf_Data *data = elf_getdata(elf_image_section(image->elf, name, &header), NULL);
    *count = data ? (int)MIN(data->d_size / sizeof(Elf64_Rela), INT_MAX) : 0;
    return data;
}

static bool has_type(const struct mapped_elf *image, const GElf_Rela *relocation, uint32_t on_x86,
                     uint32_t on_arm64)
{
    bool is_x86 = elf64_getehdr(image->elf)->e_machine == EM_X86_64;
    return GELF_R_TYPE(relocation->r_info) == (is_x86 ? on_x86 : on_arm64);
}

static bool find_relocation(const struct mapped_elf *image, const char *section, uint64_t slot,
                            GElf_Rela *relocation)
{
    int count;
    Elf_Data *data = relocations(image, section, &count);
    /* Linkers put the relative ones, which can be millions, first. */
    while (count-- > 0 && gelf_getrela(data, count, relocation) &&
           !has_type(image, relocation, R_X86_64_RELATIVE, R_AARCH64_RELATIVE))
        if (relocation->r_offset == slot)
            return true;
    return false;
}

static bool relocation_of_slot(const struct mapped_elf *image, uint64_t slot, GElf_Rela *relocation)
{
    return find_relocation(image, ".rela.plt", slot, relocation) ||
           find_relocation(image, ".rela.dyn", slot, relocation);
}

static bool relocation_of_stub(const struct mapped_elf *image, struct code code, uint64_t start,
                               GElf_Rela *relocation)
{
    int32_t operand;
    int count;
    accept(&code, "\xf3\x0f\x1e\xfa", NULL); /* endbr64 */
    if (accept(&code, "\x68", &operand))     /* push: the lazy half of a split stub */
        return gelf_getrela(relocations(image, ".rela.plt", &count), operand, relocation);
    accept(&code, "\x41\xbb", &operand);      /* mov to r11d */
    accept(&code, "\xf2", NULL);              /* bnd */
    if (!accept(&code, "\xff\x25", &operand)) /* jmp through a slot */
        return false;
    uint64_t slot = start + code.at + operand;
    return relocation_of_slot(image, slot, relocation);
}

/* [bti c;] adrp x16, PAGE; ldr x17, [x16, #OFFSET]; and up to four more instructions. */
static bool find_arm64_stub(const struct mapped_elf *image, struct bytes code, uint64_t base,
                            uint64_t address, uint64_t *start, GElf_Rela *relocation)
{
    const uint32_t bti = 0xd503245f;
    uint64_t at = (address - base) / 4 * 4;
    at += bytes_number(code, at, 4) == bti ? 4 : 0;
    for (int back = 0; back < 6 && at < code.size; back++, at -= 4) {
        uint32_t adrp = bytes_number(code, at, 4);
        uint32_t load = bytes_number(code, at + 4, 4);
        if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
            continue;
        int64_t pages = (int64_t)((int32_t)(adrp << 8) >> 13) * 4 + (adrp >> 29 & 3);
        uint64_t slot = (((base + at) >> 12) + pages) << 12 | (uint64_t)(load >> 10 & 0xfff) * 8;
        *start = base + at - (at && bytes_number(code, at - 4, 4) == bti ? 4 : 0);
        return relocation_of_slot(image, slot, relocation);
    }
    return false;
}

static bool find_in_section(const struct mapped_elf *image, const char *name, uint64_t address,
                            uint64_t *start, GElf_Rela *relocation)
{
    GElf_Shdr header;
    const Elf_Data *data = elf_rawdata(elf_image_section(image->elf, name, &header), NULL);
    if (!data || !data->d_buf || address - header.sh_addr >= data->d_size)
        return false;
    if (elf64_getehdr(image->elf)->e_machine == EM_AARCH64)
        return find_arm64_stub(image, (struct bytes){data->d_buf, data->d_size}, header.sh_addr,
                               address, start, relocation);
    /* Not every linker states the size of a stub. A short one is a jump and a two-byte nop. */
    struct code first = {data->d_buf, data->d_size, 0};
    int32_t operand;
    bool is_short = accept(&first, "\xff\x25", &operand) && accept(&first, "\x66\x90", NULL);
    size_t size = is_short ? SHORT_STUB_BYTES : STUB_BYTES;
    size_t into = (address - header.sh_addr) / size * size;
    *start = header.sh_addr + into;
    struct code stub = {first.bytes + into, MIN(size, data->d_size - into), 0};
    return relocation_of_stub(image, stub, *start, relocation);
}

bool plt_find(const struct mapped_elf *image, uint64_t address, struct plt_stub *stub)
{
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    const Elf64_Ehdr *header = elf64_getehdr(image->elf);
    if (!header || (header->e_machine != EM_X86_64 && header->e_machine != EM_AARCH64))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++) {
        GElf_Rela relocation;
        GElf_Sym symbol;
        *stub = (struct plt_stub){0};
        if (!find_in_section(image, sections[i], address, &stub->start, &relocation))
            continue;
        struct symbol_table exports = symbol_table_of_type(image->elf, SHT_DYNSYM);
        if (has_type(image, &relocation, R_X86_64_IRELATIVE, R_AARCH64_IRELATIVE))
            stub->resolver = relocation.r_addend;
        else if (gelf_getsym(exports.symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
            stub->symbol = elf_string(exports.strings, symbol.st_name);
        return true;
    }
    return false;
}
