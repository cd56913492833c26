#include "unwind/dwarf_frames.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdlib.h>

#include "base/elf_image.h"
#include "unwind/dwarf_rule.h"

/* libdw tells neither where an entry starts nor where the next does, hence an index of starts. */
struct dwarf_frames {
    Dwarf *dwarf; /* owns cfi, for .debug_frame */
    Dwarf_CFI *cfi;
    Elf *elf;
    uint32_t lookups;
    /* The index is the linker's table in .eh_frame_hdr, or failing that an array made here. */
    struct bytes table;
    uint64_t table_base;
    GArray *starts;
    size_t count;
    /* Entries of functions that the linker dropped start at 0, and may reach over real code. */
    uint64_t dropped_end;
};

static bool use_linker_table(struct dwarf_frames *frames, Elf *elf)
{
    static const uint8_t usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                    DW_EH_PE_datarel | DW_EH_PE_sdata4};
    GElf_Phdr segment;
    int index = 0;
    if (!elf_image_next_segment(elf, PT_GNU_EH_FRAME, &index, &segment))
        return false;
    struct bytes header = elf_image_segment(elf, &segment);
    if (header.size < sizeof(usual) || memcmp(header.data, usual, sizeof(usual)) != 0)
        return false;
    frames->table = bytes_from(header, 12);
    frames->table_base = segment.p_vaddr;
    frames->count = MIN(bytes_number(header, 8, 4), frames->table.size / 8);
    return true;
}

/* 0 for the encodings that no toolchain uses for addresses. */
static size_t encoded_size(uint8_t encoding)
{
    switch (encoding & ~DW_EH_PE_signed & 0xf) {
    case DW_EH_PE_udata4:
        return 4;
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
        return 8;
    default:
        return 0;
    }
}

static uint8_t address_encoding(const Dwarf_CIE *cie)
{
    struct bytes data = {cie->augmentation_data, cie->augmentation_data_size};
    uint64_t at = 0;
    for (const char *letter = cie->augmentation; *letter; letter++) {
        uint8_t encoding = bytes_number(data, at, 1);
        if (*letter == 'R')
            return encoding;
        if (*letter == 'L')
            at++;
        else if (*letter == 'P')
            at += 1 + encoded_size(encoding);
    }
    return DW_EH_PE_absptr;
}

/* address is where the entry's own fields are loaded. */
static void index_entry(struct dwarf_frames *frames, const Dwarf_FDE *fde, uint8_t encoding,
                        uint64_t address)
{
    struct bytes fields = {fde->start, fde->end - fde->start};
    size_t size = encoded_size(encoding);
    uint64_t start = bytes_number(fields, 0, size);
    uint64_t length = bytes_number(fields, size, size);
    if (size == 4 && encoding & DW_EH_PE_signed)
        start = (int32_t)start;
    if ((encoding & 0x70) == DW_EH_PE_pcrel)
        start += address;
    if (!start)
        frames->dropped_end = MAX(frames->dropped_end, length);
    else if (length)
        g_array_append_val(frames->starts, start);
}

static void index_section(struct dwarf_frames *frames, Elf *elf, const char *name)
{
    GElf_Shdr header;
    Elf_Scn *section = elf_image_section(elf, name, &header);
    Elf_Data *data = elf_getdata(section, NULL);
    if (!data || !data->d_buf)
        return;
    const unsigned char *ident = (const unsigned char *)elf_getident(elf, NULL);
    bool is_eh = !frames->dwarf;
    frames->starts = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    Dwarf_CFI_Entry entry;
    Dwarf_CFI_Entry common;
    for (Dwarf_Off next = 0, unused; !dwarf_next_cfi(ident, data, is_eh, next, &next, &entry);)
        if (!dwarf_cfi_cie_p(&entry) &&
            !dwarf_next_cfi(ident, data, is_eh, entry.fde.CIE_pointer, &unused, &common) &&
            dwarf_cfi_cie_p(&common))
            index_entry(frames, &entry.fde, address_encoding(&common.cie),
                        header.sh_addr + (entry.fde.start - (const uint8_t *)data->d_buf));
    g_array_sort(frames->starts, compare_addresses);
    frames->count = frames->starts->len;
}

static struct dwarf_frames *unless_empty(struct dwarf_frames *frames)
{
    if (frames->count)
        return frames;
    dwarf_frames_free(frames);
    return NULL;
}

struct dwarf_frames *dwarf_frames_new_eh(Elf *elf)
{
    struct dwarf_frames *frames = g_new0(struct dwarf_frames, 1);
    frames->elf = elf;
    frames->cfi = dwarf_getcfi_elf(elf);
    if (frames->cfi && !use_linker_table(frames, elf))
        index_section(frames, elf, ".eh_frame");
    return unless_empty(frames);
}

struct dwarf_frames *dwarf_frames_new_debug(Elf *elf)
{
    /* Asked first because libdw inflates all the debug sections of a file that it opens. */
    GElf_Shdr header;
    if (!elf_image_section(elf, ".debug_frame", &header))
        return NULL;
    struct dwarf_frames *frames = g_new0(struct dwarf_frames, 1);
    frames->dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    frames->cfi = dwarf_getcfi(frames->dwarf);
    if (frames->cfi)
        index_section(frames, elf, ".debug_frame");
    return unless_empty(frames);
}

void dwarf_frames_free(struct dwarf_frames *frames)
{
    if (!frames)
        return;
    if (frames->dwarf)
        dwarf_end(frames->dwarf);
    else
        dwarf_cfi_end(frames->cfi);
    if (frames->starts)
        g_array_unref(frames->starts);
    g_free(frames);
}

static uint64_t start_of(const struct dwarf_frames *frames, size_t index)
{
    if (frames->starts)
        return g_array_index(frames->starts, uint64_t, index);
    return frames->table_base + (int32_t)bytes_number(frames->table, 8 * index, 4);
}

struct extent dwarf_frames_starts_around(const struct dwarf_frames *frames, uint64_t address)
{
    struct extent around = {0, UINT64_MAX};
    for (size_t low = 0, high = frames->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        uint64_t start = start_of(frames, middle);
        if (start <= address) {
            around.start = start;
            low = middle + 1;
        } else {
            around.end = start;
            high = middle;
        }
    }
    return around;
}

/*
 * libdw keeps each entry that it has read, though a page is asked for once. That slows it, and
 * crowds out what is worth keeping. With the linker's table, starting anew costs next to nothing.
 */
static void forget_entries(struct dwarf_frames *frames)
{
    enum {
        LOOKUPS_KEPT = 4096
    };
    if (frames->starts || ++frames->lookups % LOOKUPS_KEPT)
        return;
    Dwarf_CFI *fresh = dwarf_getcfi_elf(frames->elf);
    if (fresh) {
        dwarf_cfi_end(frames->cfi);
        frames->cfi = fresh;
    }
}

static bool rule_as_written(struct dwarf_frames *frames, uint64_t address, struct unwind_rule *rule,
                            uint64_t *end)
{
    Dwarf_Frame *frame;
    if (address < frames->dropped_end || dwarf_cfi_addrframe(frames->cfi, address, &frame))
        return false;
    *rule = dwarf_rule_of(frame, address, end);
    free(frame);
    return *end > address;
}

static bool returns_from_above_cfa(const struct unwind_rule *rule)
{
    return rule->place[UNWIND_RETURN] == UNWIND_AT_CFA && rule->offset[UNWIND_RETURN] == 8;
}

/*
 * On arm64, glibc's entry for lazy binding leaves the PLT's two words out of its frame, and names
 * the return address among them only from its second instruction on.
 */
static void mend_lazy_binding(struct dwarf_frames *frames, uint64_t end, struct unwind_rule *rule)
{
    struct unwind_rule next;
    if (rule->kind == UNWIND_DIRECT && rule->place[UNWIND_RETURN] == UNWIND_SAME &&
        !rule->cfa_offset && rule_as_written(frames, end, &next, &end) &&
        returns_from_above_cfa(&next))
        *rule = next;
    if (returns_from_above_cfa(rule)) {
        rule->cfa_offset += 16;
        rule->offset[UNWIND_RETURN] -= 16;
    }
}

bool dwarf_frames_rule(struct dwarf_frames *frames, uint64_t address, struct unwind_rule *rule,
                       uint64_t *end)
{
    forget_entries(frames);
    if (!rule_as_written(frames, address, rule, end))
        return false;
    if (ARCH_ARM64)
        mend_lazy_binding(frames, *end, rule);
    return true;
}
