#include "symbols/elf_protocol.h"

#include <string.h>

/* A name is its function_offset and frame_count, then each frame's line, function and file. */

static void encode_text(GByteArray *reply, const char *text)
{
    static const char cut[] = "...";
    size_t length = strnlen(text, ELF_MAX_TEXT + 1);
    bool whole = length <= ELF_MAX_TEXT;
    if (!whole) {
        const char *end = g_utf8_find_prev_char(text, text + ELF_MAX_TEXT - strlen(cut) + 1);
        length = end ? (size_t)(end - text) : 0;
    }
    g_byte_array_append(reply, (const guint8 *)text, length);
    g_byte_array_append(reply, (const guint8 *)(whole ? "" : cut), whole ? 1 : sizeof(cut));
}

void elf_encode_name(GByteArray *reply, const struct elf_name *name)
{
    uint32_t count = MIN(name->frame_count, ELF_MAX_FRAMES);
    g_byte_array_append(reply, (const guint8 *)&name->function_offset, sizeof(uint64_t));
    g_byte_array_append(reply, (const guint8 *)&count, sizeof(count));
    for (const struct source_frame *frame = name->frames; count--; frame++) {
        g_byte_array_append(reply, (const guint8 *)&frame->line, sizeof(frame->line));
        encode_text(reply, *frame->function ? frame->function : "[unknown]");
        encode_text(reply, frame->file ? frame->file : "");
    }
}

bool elf_decode_description(const uint8_t *reply, size_t size, struct elf_description *description)
{
    struct elf_description given;
    if (size != sizeof(given))
        return false;
    memcpy(&given, reply, size);
    if (given.build_id.size > ELF_MAX_BUILD_ID || given.alt_build_id.size > ELF_MAX_BUILD_ID ||
        given.debug_link[sizeof(given.debug_link) - 1] || strchr(given.debug_link, '/') ||
        given.alt_link[sizeof(given.alt_link) - 1])
        return false;
    *description = given;
    return true;
}

static bool is_register(int number)
{
    return number >= 0 && number < ARCH_REGISTERS;
}

static bool is_rule(const struct unwind_rule *rule)
{
    for (int value = 0; value < UNWIND_VALUES; value++)
        if (rule->place[value] > UNWIND_LOST ||
            (rule->place[value] == UNWIND_IN_REGISTER && !is_register(rule->offset[value])))
            return false;
    return rule->kind != UNWIND_UNLEARNED && rule->kind <= UNWIND_UNSUPPORTED &&
           is_register(rule->cfa_register);
}

/* A row that starts at 0 begins the next page. Returns 0 if they are invalid. */
static size_t count_pages(const struct unwind_row *rows, size_t count)
{
    size_t pages = 0;
    for (size_t i = 0; i < count; i++) {
        bool in_order = !rows[i].start || (i && rows[i].start > rows[i - 1].start);
        if (!in_order || rows[i].start >= UNWIND_PAGE_BYTES || !is_rule(&rows[i].rule))
            return 0;
        pages += !rows[i].start;
    }
    return pages;
}

size_t elf_decode_rules(const uint8_t *reply, size_t size, size_t first, size_t count,
                        elf_rules_fn *found, void *context)
{
    g_autofree struct unwind_row *rows = g_memdup2(reply, size);
    size_t row_count = size / sizeof(*rows);
    size_t answered = size % sizeof(*rows) ? 0 : count_pages(rows, row_count);
    if (answered > count)
        return 0;
    for (size_t page = 0, start = 0, end = 0; page < answered; page++, start = end) {
        while (++end < row_count && rows[end].start)
            continue;
        found(context, first + page, rows + start, end - start);
    }
    return answered;
}

struct cursor {
    const uint8_t *at;
    size_t left;
};

static bool take(struct cursor *cursor, void *value, size_t size)
{
    if (cursor->left < size)
        return false;
    memcpy(value, cursor->at, size);
    cursor->at += size;
    cursor->left -= size;
    return true;
}

/* An empty text gives NULL. */
static bool take_text(struct cursor *cursor, const char **text)
{
    const uint8_t *end = memchr(cursor->at, 0, MIN(cursor->left, ELF_MAX_TEXT + 1));
    if (!end)
        return false;
    *text = end == cursor->at ? NULL : (const char *)cursor->at;
    cursor->left -= end + 1 - cursor->at;
    cursor->at = end + 1;
    return true;
}

static bool take_name(struct cursor *cursor, struct elf_name *name, struct source_frame *frames)
{
    if (!take(cursor, &name->function_offset, sizeof(name->function_offset)) ||
        !take(cursor, &name->frame_count, sizeof(name->frame_count)) ||
        name->frame_count > ELF_MAX_FRAMES)
        return false;
    name->frames = frames;
    for (struct source_frame *frame = frames; frame < frames + name->frame_count; frame++)
        if (!take(cursor, &frame->line, sizeof(frame->line)) ||
            !take_text(cursor, &frame->function) || !frame->function ||
            !take_text(cursor, &frame->file))
            return false;
    return true;
}

size_t elf_decode_names(const uint8_t *reply, size_t size, const uint64_t *offsets, size_t first,
                        size_t count, elf_name_fn *found, void *context)
{
    struct source_frame frames[ELF_MAX_FRAMES];
    struct elf_name name;
    size_t answered = 0;
    for (struct cursor check = {reply, size}; check.left; answered++)
        if (answered == count || !take_name(&check, &name, frames) ||
            name.function_offset > offsets[first + answered])
            return 0;

    struct cursor cursor = {reply, size};
    for (size_t index = first; take_name(&cursor, &name, frames); index++)
        found(context, index, &name);
    return answered;
}
