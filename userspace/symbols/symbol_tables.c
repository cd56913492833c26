#include "symbols/symbol_tables.h"

#include <lzma.h>

enum {
    MAX_DYNAMIC_ENTRIES = 4096,
    INFLATE_STEP = 64 << 10,
};

static struct symbol_table make_table(Elf *elf, Elf_Data *symbols, const Elf_Data *strings,
                                      bool exports_only)
{
    bool usable = symbols && symbols->d_buf && symbols->d_type == ELF_T_SYM && strings;
    size_t count = usable ? symbols->d_size / gelf_fsize(elf, ELF_T_SYM, 1, EV_CURRENT) : 0;
    return (struct symbol_table){elf, symbols, strings, count, exports_only};
}

struct symbol_table symbol_table_of_type(Elf *elf, uint32_t type)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == type)
            return make_table(elf, elf_getdata(section, NULL),
                              elf_rawdata(elf_getscn(elf, header.sh_link), NULL),
                              type == SHT_DYNSYM);
    return (struct symbol_table){0};
}

/* Up to size bytes at a virtual address. */
static Elf_Data *data_at(Elf *elf, uint64_t address, uint64_t size, Elf_Type type)
{
    GElf_Phdr header;
    for (int i = 0; address && elf_image_next_segment(elf, PT_LOAD, &i, &header);) {
        uint64_t into = address - header.p_vaddr;
        if (into < header.p_filesz)
            return elf_getdata_rawchunk(elf, (int64_t)(header.p_offset + into),
                                        MIN(size, header.p_filesz - into), type);
    }
    return NULL;
}

static uint64_t dynamic_value(Elf_Data *dynamic, int64_t tag)
{
    GElf_Dyn entry;
    for (int i = 0; i < MAX_DYNAMIC_ENTRIES && gelf_getdyn(dynamic, i, &entry) && entry.d_tag; i++)
        if (entry.d_tag == tag)
            return entry.d_un.d_val;
    return 0;
}

/* The table ends with the chain that starts last. A chain's last link has its low bit set. */
static size_t count_by_gnu_hash(Elf *elf, const Elf_Data *hash)
{
    const uint32_t *words = hash->d_buf;
    size_t size = hash->d_size / sizeof(*words);
    if (size < 4)
        return 0;
    size_t first_hashed = words[1];
    size_t buckets = 4 + gelf_fsize(elf, ELF_T_ADDR, words[2], EV_CURRENT) / sizeof(*words);
    size_t chains = buckets + words[0];
    size_t last = 0;
    for (size_t i = buckets; i < MIN(chains, size); i++)
        last = MAX(last, words[i]);
    for (; last >= first_hashed && chains + last - first_hashed < size; last++)
        if (words[chains + last - first_hashed] & 1)
            return last + 1;
    return 0;
}

static size_t count_exports(Elf *elf, Elf_Data *dynamic)
{
    const size_t header_size = 2 * sizeof(uint32_t);
    const Elf_Data *hash = data_at(elf, dynamic_value(dynamic, DT_HASH), header_size, ELF_T_WORD);
    if (hash && hash->d_size == header_size)
        return ((const uint32_t *)hash->d_buf)[1];
    hash = data_at(elf, dynamic_value(dynamic, DT_GNU_HASH), UINT64_MAX, ELF_T_WORD);
    return hash ? count_by_gnu_hash(elf, hash) : 0;
}

struct symbol_table symbol_table_of_segments(Elf *elf)
{
    GElf_Phdr header;
    if (!elf_image_next_segment(elf, PT_DYNAMIC, &(int){0}, &header))
        return (struct symbol_table){0};
    Elf_Data *dynamic = data_at(elf, header.p_vaddr, header.p_filesz, ELF_T_DYN);
    size_t size = gelf_fsize(elf, ELF_T_SYM, count_exports(elf, dynamic), EV_CURRENT);
    return make_table(elf, data_at(elf, dynamic_value(dynamic, DT_SYMTAB), size, ELF_T_SYM),
                      data_at(elf, dynamic_value(dynamic, DT_STRTAB),
                              dynamic_value(dynamic, DT_STRSZ), ELF_T_BYTE),
                      true);
}

GByteArray *mini_debug_inflate(const Elf_Data *packed, size_t max_bytes)
{
    __attribute__((cleanup(lzma_end))) lzma_stream stream = LZMA_STREAM_INIT;
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    /* Of the dictionary, no more becomes resident than is written out. */
    lzma_ret result = lzma_stream_decoder(&stream, UINT64_MAX, 0);
    stream.next_in = packed->d_buf;
    stream.avail_in = packed->d_size;
    while (result == LZMA_OK && stream.total_out < max_bytes) {
        g_byte_array_set_size(bytes, stream.total_out + INFLATE_STEP);
        stream.next_out = bytes->data + stream.total_out;
        stream.avail_out = INFLATE_STEP;
        result = lzma_code(&stream, LZMA_FINISH);
    }
    g_byte_array_set_size(bytes, stream.total_out);
    return result == LZMA_STREAM_END ? g_steal_pointer(&bytes) : NULL;
}
