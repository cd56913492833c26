#include "resolve/python_codes.h"

#include <glib.h>
#include <string.h>

#include "base/elf_image.h"

enum {
    ENTRY_OVERHEAD_BYTES = 48
};

struct python_codes {
    struct python_sent *sent;
    uint64_t young_bytes, most_young_bytes;
    /* By id. The old are there for the samples that were taken before the kernel was told. */
    GHashTable *young, *old;
};

static GHashTable *table_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

struct python_codes *python_codes_new(struct python_sent *sent, uint64_t memory_bytes)
{
    struct python_codes *codes = g_new(struct python_codes, 1);
    *codes = (struct python_codes){sent, 0, memory_bytes / 2, table_new(), table_new()};
    return codes;
}

void python_codes_free(struct python_codes *codes)
{
    if (!codes)
        return;
    g_hash_table_unref(codes->young);
    g_hash_table_unref(codes->old);
    g_free(codes);
}

static void keep(struct python_codes *codes, struct python_code_record *code)
{
    if (codes->young_bytes > codes->most_young_bytes) {
        g_hash_table_unref(codes->old);
        codes->old = codes->young;
        codes->young = table_new();
        codes->young_bytes = 0;
        memset(codes->sent, 0, sizeof(*codes->sent));
    }
    g_hash_table_insert(codes->young, GSIZE_TO_POINTER(code->id), code);
    codes->young_bytes += python_code_bytes(code) + ENTRY_OVERHEAD_BYTES;
}

const struct python_code_record *python_codes_find(struct python_codes *codes, uint64_t frame)
{
    void *id = GSIZE_TO_POINTER(python_frame_code(frame));
    void *code = g_hash_table_lookup(codes->young, id);
    if (!code && g_hash_table_steal_extended(codes->old, id, NULL, &code))
        keep(codes, code);
    return code;
}

void python_codes_add(struct python_codes *codes, const struct python_code_record *record)
{
    if (!python_codes_find(codes, record->id))
        keep(codes, g_memdup2(record, python_code_bytes(record)));
}

static struct bytes data_from(const struct python_code_record *code, size_t offset)
{
    return bytes_from((struct bytes){(const uint8_t *)code->data, code->data_bytes}, offset);
}

static char *decode(struct bytes data, struct python_text text)
{
    enum {
        REPLACEMENT = 0xfffd
    };
    if (!text.bytes)
        return NULL;
    GString *utf8 = g_string_sized_new(text.bytes);
    for (size_t at = 0; at < text.bytes; at += text.width) {
        gunichar character = bytes_number(data, at, text.width);
        g_string_append_unichar(utf8, character && g_unichar_validate(character) ? character
                                                                                 : REPLACEMENT);
    }
    return g_string_free(g_string_append(utf8, text.is_cut ? "..." : ""), false);
}

char *python_code_name(const struct python_code_record *code)
{
    return decode(data_from(code, 0), code->name);
}

char *python_code_file(const struct python_code_record *code)
{
    return decode(data_from(code, code->name.bytes), code->file);
}

/* The line table is a run of entries, of which only the first byte has its top bit set. */
enum {
    ENTRY_START = 0x80,
    FORM_ONE_LINE = 10, /* this and the next two move on by 0, 1 and 2 lines */
    FORM_NO_COLUMNS = 13,
    FORM_NO_LINE = 15,
    VARINT_BITS = 6,
    VARINT_GOES_ON = 1 << VARINT_BITS,
};

/* False if the table ends first. */
static bool add_signed_varint(struct bytes bytes, uint32_t *line)
{
    uint32_t value = 0;
    for (size_t i = 0; i < bytes.size && i * VARINT_BITS < 32; i++) {
        value |= (uint32_t)(bytes.data[i] % VARINT_GOES_ON) << i * VARINT_BITS;
        if (!(bytes.data[i] & VARINT_GOES_ON)) {
            *line += value & 1 ? -(value >> 1) : value >> 1;
            return true;
        }
    }
    return false;
}

uint32_t python_code_line(const struct python_code_record *code, uint32_t place)
{
    uint32_t line = code->first_line;
    if (place == PYTHON_PLACE_NOT_BEGUN)
        return line;
    struct bytes table = data_from(code, code->name.bytes + code->file.bytes);
    for (size_t at = 0, covered = 0; at < table.size && place != PYTHON_PLACE_TOO_FAR; at++) {
        if (!(table.data[at] & ENTRY_START))
            continue;
        unsigned form = table.data[at] >> 3 & 15;
        if (form >= FORM_ONE_LINE && form < FORM_NO_COLUMNS)
            line += form - FORM_ONE_LINE;
        else if (form >= FORM_NO_COLUMNS && form != FORM_NO_LINE &&
                 !add_signed_varint(bytes_from(table, at + 1), &line))
            return 0;
        covered += (table.data[at] & 7) + 1;
        if (place <= covered)
            return form == FORM_NO_LINE ? 0 : line;
    }
    return 0;
}
