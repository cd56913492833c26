/* A whole ELF file, as the sandboxed child reads it. The parent must accept all that it answers. */
#include "base/array.h"
#include "base/fd.h"
#include "symbols/elf_object.h"
#include "target.h"

enum {
    MEMORY_BYTES = 16 << 20,
    NAMES_ASKED = 16,
};

struct plan {
    uint32_t offset;
    uint8_t stride, by_address, as_own_debug_file, unused;
};

static void ignore_rules(void *context G_GNUC_UNUSED, size_t index G_GNUC_UNUSED,
                         const struct unwind_row *rows G_GNUC_UNUSED, size_t count G_GNUC_UNUSED)
{
}

static void ignore_name(void *context G_GNUC_UNUSED, size_t index G_GNUC_UNUSED,
                        const struct elf_name *name G_GNUC_UNUSED)
{
}

void target_run(struct bytes input)
{
    struct plan plan;
    if (!take_plan(&input, &plan, sizeof(plan)))
        return;
    auto_fd int fd = memory_file_of(input);
    struct elf_object *object = elf_object_new(fd, MEMORY_BYTES, plan.by_address);
    if (!object)
        return;
    if (plan.as_own_debug_file)
        elf_object_attach_debug(object, fd, false);
    struct elf_description description;
    g_assert_true(elf_decode_description((const void *)elf_object_description(object),
                                         sizeof(description), &description));

    g_autoptr(GArray) rows = array_of(struct unwind_row);
    elf_object_rules(object, plan.offset - plan.offset % UNWIND_PAGE_BYTES, rows);
    g_assert_true(elf_decode_rules((void *)rows->data, rows->len * sizeof(struct unwind_row), 0, 1,
                                   ignore_rules, NULL));

    uint64_t offsets[NAMES_ASKED];
    g_autoptr(GByteArray) reply = g_byte_array_new();
    for (uint64_t i = 0; i < NAMES_ASKED; i++) {
        offsets[i] = plan.offset + i * plan.stride;
        elf_object_name(object, offsets[i], elf_object_wants_dwarf(object, offsets[i]), reply);
    }
    g_assert_cmpuint(
        elf_decode_names(reply->data, reply->len, offsets, 0, NAMES_ASKED, ignore_name, NULL), ==,
        NAMES_ASKED);
    elf_object_free(object);
}

void target_make_seeds(void)
{
    static const char *const fixtures[] = {"names/named",         "unwind/journey_lld",
                                           "unwind/journey_ibt",  "unwind/journey_debug_frame",
                                           "unwind/journey_musl", "unwind/split.debug"};
    for (size_t i = 0; i < G_N_ELEMENTS(fixtures); i++) {
        g_autofree char *path = fixture_path(fixtures[i]);
        size_t size;
        g_autofree char *image = g_bytes_unref_to_data(contents_of(path), &size);
        Elf *elf = elf_memory(image, size);
        GElf_Phdr segment;
        for (int index = 0; elf_image_next_segment(elf, PT_LOAD, &index, &segment);) {
            bool by_address = !segment.p_filesz;
            const struct plan plan = {by_address ? segment.p_vaddr : segment.p_offset,
                                      MIN(segment.p_memsz / NAMES_ASKED, UINT8_MAX), by_address,
                                      i % 2, 0};
            if (segment.p_flags & PF_X)
                seed_add(&plan, sizeof(plan), image, size);
        }
        elf_end(elf);
    }
}
