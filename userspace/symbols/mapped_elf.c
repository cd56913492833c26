#include "symbols/mapped_elf.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <string.h>
#include <sys/mman.h>
#include <zlib.h>

#include "symbols/by_address.h"

enum {
    MAX_SEGMENTS = 1024,
    CRC_STEP = 1 << 20,
};

static const char *section_name(Elf *elf, const GElf_Shdr *header)
{
    size_t names;
    const char *name =
        elf_getshdrstrndx(elf, &names) ? NULL : elf_strptr(elf, names, header->sh_name);
    return name ? name : "";
}

const Elf_Data *mapped_elf_section_data(const struct mapped_elf *image, const char *name)
{
    GElf_Shdr header;
    const Elf_Data *data = elf_rawdata(elf_image_section(image->elf, name, &header), NULL);
    return data && data->d_buf ? data : NULL;
}

const char *elf_string(const Elf_Data *strings, uint64_t offset)
{
    if (!strings || !strings->d_buf || offset >= strings->d_size)
        return NULL;
    const char *text = (const char *)strings->d_buf + offset;
    return *text && memchr(text, 0, strings->d_size - offset) ? text : NULL;
}

static void read_segments(struct mapped_elf *image, bool by_address)
{
    GArray *segments = g_array_set_size(image->segments, 0);
    GElf_Phdr header;
    for (int i = 0; elf_image_next_segment(image->elf, PT_LOAD, &i, &header);) {
        uint64_t size = by_address ? header.p_memsz : elf_image_segment(image->elf, &header).size;
        if (!(header.p_flags & PF_X) || !size || segments->len == MAX_SEGMENTS)
            continue;
        struct code_segment segment = {by_address ? header.p_vaddr : header.p_offset,
                                       header.p_vaddr, size};
        g_array_append_val(segments, segment);
    }
    g_array_sort(segments, compare_addresses);
    for (guint i = 1; i < segments->len; i++) {
        struct code_segment *pair = &g_array_index(segments, struct code_segment, i - 1);
        pair[0].size = MIN(pair[0].size, pair[1].offset - pair[0].offset);
    }
}

static void describe_shift(struct mapped_elf *image)
{
    for (guint i = 0; i < image->segments->len; i++) {
        const struct code_segment *code = &g_array_index(image->segments, struct code_segment, i);
        uint64_t shift = code->address - code->offset;
        image->description.has_shift = !i || shift == image->description.shift;
        if (!image->description.has_shift)
            return;
        image->description.shift = shift;
    }
}

void mapped_elf_use_addresses(struct mapped_elf *image)
{
    read_segments(image, true);
}

static void set_build_id(struct elf_build_id *id, const void *bytes, ssize_t size)
{
    if (size > 0 && size <= ELF_MAX_BUILD_ID) {
        id->size = size;
        memcpy(id->bytes, bytes, size);
    }
}

static void read_links(struct mapped_elf *image)
{
    struct elf_description *description = &image->description;
    const void *id = NULL;
    ssize_t id_size = dwelf_elf_gnu_build_id(image->elf, &id);
    set_build_id(&description->build_id, id, id_size);

    const char *link = elf_string(mapped_elf_section_data(image, ".gnu_debuglink"), 0);
    if (link && !strchr(link, '/') && dwelf_elf_gnu_debuglink(image->elf, &image->debug_link_crc))
        g_strlcpy(description->debug_link, link, sizeof(description->debug_link));

    const Elf_Data *alt = mapped_elf_section_data(image, ".gnu_debugaltlink");
    link = elf_string(alt, 0);
    if (link) {
        size_t used = g_strlcpy(description->alt_link, link, sizeof(description->alt_link)) + 1;
        set_build_id(&description->alt_build_id, link + used, (ssize_t)(alt->d_size - used));
    }
}

static uint64_t inflated_size(Elf_Scn *section, const char *name)
{
    GElf_Chdr compression;
    if (gelf_getchdr(section, &compression))
        return compression.ch_size;
    ssize_t size = name[1] == 'z' ? dwelf_scn_gnu_compressed_size(section) : 0;
    return MAX(size, 0);
}

/* Hides the other DWARF sections from libdw, and returns what it would inflate of these. */
static uint64_t keep_dwarf(Elf *elf, const char *const *kinds)
{
    uint64_t inflated = 0;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS)
            continue;
        const char *name = section_name(elf, &header);
        if (!g_str_has_prefix(name, ".debug_") && !g_str_has_prefix(name, ".zdebug_"))
            continue;
        if (g_strv_contains(kinds, strchr(name, '_') + 1)) {
            uint64_t size = inflated_size(section, name);
            inflated += MIN(size, UINT32_MAX);
        } else {
            header.sh_type = SHT_NOBITS;
            gelf_update_shdr(section, &header);
        }
    }
    return inflated;
}

/* libdw inflates every section that it sees, even when only .debug_frame is wanted. */
static void survey_dwarf(struct mapped_elf *image, uint64_t max_inflated_bytes)
{
    static const char *const for_rules[] = {"frame", NULL};
    static const char *const for_both[] = {"frame", "info",   "abbrev",      "aranges",
                                           "line",  "str",    "str_offsets", "line_str",
                                           "addr",  "ranges", "rnglists",    NULL};
    image->description.has_dwarf = mapped_elf_section_data(image, ".debug_info") ||
                                   mapped_elf_section_data(image, ".zdebug_info");
    image->inflated_bytes = keep_dwarf(image->elf, for_both);
    if (image->inflated_bytes > max_inflated_bytes)
        keep_dwarf(image->elf, for_rules);
}

/*
 * libdw misses a search table whose section comes after .eh_frame, as gold's does, and then keeps
 * every entry in memory. If no section has that name it goes by the segments, and finds the table.
 */
static void expose_search_table(const struct mapped_elf *image)
{
    const size_t table_encoding = 3;
    const Elf_Data *table = mapped_elf_section_data(image, ".eh_frame_hdr");
    GElf_Shdr header;
    GElf_Phdr segment;
    Elf_Scn *frames = elf_image_section(image->elf, ".eh_frame", &header);
    if (frames && table && table->d_size > table_encoding &&
        ((const uint8_t *)table->d_buf)[table_encoding] == (DW_EH_PE_datarel | DW_EH_PE_sdata4) &&
        elf_image_next_segment(image->elf, PT_GNU_EH_FRAME, &(int){0}, &segment) &&
        segment.p_vaddr > header.sh_addr) {
        header.sh_name = 0;
        gelf_update_shdr(frames, &header);
    }
}

struct mapped_elf *mapped_elf_new(int fd, uint64_t max_inflated_bytes)
{
    g_autoptr(Elf) elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    size_t size = 0;
    /* Without the descriptor, libelf cannot put a copy on the heap in place of the mapping. */
    if (elf_kind(elf) != ELF_K_ELF || elf_cntl(elf, ELF_C_FDDONE) || !elf_rawfile(elf, &size))
        return NULL;

    struct mapped_elf *image = g_new0(struct mapped_elf, 1);
    image->bytes = (const uint8_t *)elf_rawfile(elf, &image->size);
    image->elf = g_steal_pointer(&elf);
    image->segments = g_array_new(FALSE, FALSE, sizeof(struct code_segment));
    read_segments(image, false);
    describe_shift(image);
    read_links(image);
    expose_search_table(image);
    survey_dwarf(image, max_inflated_bytes);
    return image;
}

void mapped_elf_free(struct mapped_elf *image)
{
    if (!image)
        return;
    elf_end(image->elf);
    g_array_unref(image->segments);
    g_free(image);
}

void mapped_elf_drop_pages(const struct mapped_elf *image)
{
    if (image)
        madvise((void *)image->bytes, image->size, MADV_DONTNEED);
}

uint32_t mapped_elf_crc(const struct mapped_elf *image)
{
    uLong crc = 0;
    for (size_t at = 0; at < image->size; at += CRC_STEP) {
        crc = crc32_z(crc, image->bytes + at, MIN(image->size - at, CRC_STEP));
        mapped_elf_drop_pages(image);
    }
    return crc;
}

bool mapped_elf_address(const struct mapped_elf *image, uint64_t offset, uint64_t *address)
{
    for (guint i = 0; i < image->segments->len; i++) {
        const struct code_segment *code = &g_array_index(image->segments, struct code_segment, i);
        if (offset - code->offset < code->size) {
            *address = offset - code->offset + code->address;
            return true;
        }
    }
    return false;
}

bool mapped_elf_offset(const struct mapped_elf *image, uint64_t address, uint64_t *offset)
{
    for (guint i = 0; i < image->segments->len; i++) {
        const struct code_segment *code = &g_array_index(image->segments, struct code_segment, i);
        if (address - code->address < code->size) {
            *offset = address - code->address + code->offset;
            return true;
        }
    }
    return false;
}
