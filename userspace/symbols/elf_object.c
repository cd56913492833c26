#include "symbols/elf_object.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "symbols/demangle.h"
#include "symbols/dwarf_names.h"
#include "symbols/pclntab.h"
#include "symbols/plt.h"
#include "symbols/symbol_index.h"

/*
 * A DWARF cache that is dropped after fewer look-ups than this was made in vain. Such waste may
 * take a hundredth of the time, and run ahead of that by MAX_WASTE_MS.
 */
enum {
    LOOKUPS_PER_CACHE = 8,
    WASTE_ONE_IN = 100,
    MAX_WASTE_MS = 250,
};

struct elf_object {
    uint64_t memory_bytes;
    enum elf_remark remark;
    struct mapped_elf *image;
    struct mapped_elf *debug;
    struct mapped_elf *alt;
    struct pclntab *go;
    struct cfi *cfi;
    struct symbol_index *symbols;
    struct dwarf_names *dwarf;
    bool dwarf_unusable;
    uint64_t cache_lookups;
    int64_t cache_cost_ns; /* of the first look-up */
    int64_t wasted_ns;
    int64_t dropped_ns;
};

struct elf_object *elf_object_new(int fd, uint64_t memory_bytes, bool by_address)
{
    struct mapped_elf *image = mapped_elf_new(fd, memory_bytes);
    if (!image)
        return NULL;
    if (by_address)
        mapped_elf_use_addresses(image);
    image->description.python = python_build_find(image->elf);
    struct elf_object *object = g_new0(struct elf_object, 1);
    object->image = image;
    object->memory_bytes = memory_bytes;
    return object;
}

void elf_object_free(struct elf_object *object)
{
    dwarf_names_free(object->dwarf);
    symbol_index_free(object->symbols);
    g_clear_pointer(&object->cfi, cfi_free);
    g_clear_pointer(&object->go, pclntab_free);
    mapped_elf_free(object->alt);
    mapped_elf_free(object->debug);
    mapped_elf_free(object->image);
    g_free(object);
}

const struct elf_description *elf_object_description(const struct elf_object *object)
{
    return &object->image->description;
}

enum elf_remark elf_object_remark(const struct elf_object *object)
{
    return object->remark;
}

static const struct mapped_elf *dwarf_image(const struct elf_object *object)
{
    return object->debug ? object->debug : object->image;
}

static bool same_build(const struct elf_build_id *a, const struct elf_build_id *b)
{
    return a->size && a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

static bool is_debug_file_of(const struct mapped_elf *debug, const struct mapped_elf *image,
                             bool skip_checksum)
{
    if (image->description.build_id.size && debug->description.build_id.size)
        return same_build(&image->description.build_id, &debug->description.build_id);
    return *image->description.debug_link &&
           (skip_checksum || mapped_elf_crc(debug) == image->debug_link_crc);
}

const struct elf_description *elf_object_attach_debug(struct elf_object *object, int fd,
                                                      bool skip_checksum)
{
    struct mapped_elf *debug = mapped_elf_new(fd, object->memory_bytes);
    if (!debug || !is_debug_file_of(debug, object->image, skip_checksum)) {
        mapped_elf_free(debug);
        return NULL;
    }
    mapped_elf_free(object->debug);
    object->debug = debug;
    return &debug->description;
}

const struct elf_description *elf_object_attach_alt(struct elf_object *object, int fd)
{
    struct mapped_elf *alt = mapped_elf_new(fd, object->memory_bytes);
    if (!alt ||
        !same_build(&alt->description.build_id, &dwarf_image(object)->description.alt_build_id)) {
        mapped_elf_free(alt);
        return NULL;
    }
    mapped_elf_free(object->alt);
    object->alt = alt;
    return &alt->description;
}

static void prepare_rules(struct elf_object *object)
{
    if (object->cfi)
        return;
    object->go = pclntab_new(object->image->elf);
    object->cfi =
        cfi_new(object->image->elf, object->debug ? object->debug->elf : NULL, object->go);
}

static void append_row(GArray *rows, uint64_t start, const struct unwind_rule *rule)
{
    if (!rows->len || memcmp(&g_array_index(rows, struct unwind_row, rows->len - 1).rule, rule,
                             sizeof(*rule)) != 0)
        g_array_append_vals(rows, &(struct unwind_row){start, *rule}, 1);
}

/* A page can hold parts of several segments, each at its own distance from its address. */
void elf_object_rules(struct elf_object *object, uint64_t page_offset, GArray *rows)
{
    static const struct unwind_rule no_rules = {.kind = UNWIND_NO_RULES};
    prepare_rules(object);
    g_autoptr(GArray) part = g_array_new(FALSE, FALSE, sizeof(struct unwind_row));
    const GArray *segments = object->image->segments;
    uint64_t covered = 0;
    for (guint i = 0; i < segments->len; i++) {
        const struct code_segment *code = &g_array_index(segments, struct code_segment, i);
        uint64_t start = MAX(code->offset, page_offset);
        uint64_t end = MIN(code->offset + code->size, page_offset + UNWIND_PAGE_BYTES);
        if (start >= end)
            continue;
        if (start - page_offset > covered)
            append_row(rows, covered, &no_rules);
        g_array_set_size(part, 0);
        cfi_rows(object->cfi, start - code->offset + code->address, end - start, part);
        for (guint j = 0; j < part->len; j++) {
            const struct unwind_row *row = &g_array_index(part, struct unwind_row, j);
            append_row(rows, start - page_offset + row->start, &row->rule);
        }
        covered = end - page_offset;
    }
    if (covered < UNWIND_PAGE_BYTES)
        append_row(rows, covered, &no_rules);
}

static void give_up_dwarf(struct elf_object *object, enum elf_remark why)
{
    elf_object_drop_dwarf_cache(object);
    object->dwarf_unusable = true;
    object->remark = why;
}

bool elf_object_wants_dwarf(struct elf_object *object, uint64_t offset)
{
    uint64_t address;
    struct go_function function;
    prepare_rules(object);
    return dwarf_image(object)->description.has_dwarf && !object->dwarf_unusable &&
           mapped_elf_address(object->image, offset, &address) &&
           !(object->go && pclntab_function(object->go, address, &function));
}

static void find_in_dwarf(struct elf_object *object, uint64_t address, GArray *frames,
                          GStringChunk *strings)
{
    const struct mapped_elf *image = dwarf_image(object);
    if (*image->description.alt_link && !object->alt) {
        give_up_dwarf(object, ELF_REMARK_ALT_MISSING);
        return;
    }
    if (object->wasted_ns > MAX_WASTE_MS * NS_PER_MS) {
        give_up_dwarf(object, ELF_REMARK_DWARF_TOO_LARGE);
        return;
    }
    errno = 0;
    int64_t started = object->dwarf ? 0 : clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (!object->dwarf)
        object->dwarf = dwarf_names_new(image, object->alt);
    if (object->dwarf)
        dwarf_names_find(object->dwarf, address, frames, strings);
    if (!object->cache_lookups++)
        object->cache_cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - started;
    /* libdw carries on without what it could not allocate. */
    if (errno == ENOMEM || !object->dwarf || !dwarf_names_tidy(object->dwarf)) {
        g_array_set_size(frames, 0);
        give_up_dwarf(object,
                      errno == ENOMEM ? ELF_REMARK_DWARF_TOO_LARGE : ELF_REMARK_DWARF_UNREADABLE);
    }
}

/* Leaves text empty if nothing names the code. */
static void find_symbol(struct elf_object *object, uint64_t offset, uint64_t address,
                        uint64_t *start, GString *text)
{
    const struct mapped_elf *image = object->image;
    if (!object->symbols)
        object->symbols =
            symbol_index_new(image, object->debug, object->memory_bytes / 2, &object->remark);
    const char *symbol = symbol_index_find(object->symbols, object->cfi, offset, start);
    struct plt_stub stub;
    uint64_t function;
    if (symbol) {
        demangle_append(text, symbol);
    } else if (plt_find(image, address, &stub)) {
        mapped_elf_offset(image, stub.start, start);
        if (!stub.symbol && mapped_elf_offset(image, stub.resolver, &function))
            stub.symbol = symbol_index_find(object->symbols, object->cfi, function, &function);
        if (stub.symbol) {
            demangle_append(text, stub.symbol);
            g_string_append(text, "@plt");
        }
    } else if (cfi_function_start(object->cfi, address, &function)) {
        mapped_elf_offset(image, function, start);
    }
}

/* The symbol has the last word on the outermost name, so that it is the same without DWARF. */
static void name_outermost(GArray *frames, const GString *symbol)
{
    if (symbol->len && !frames->len)
        g_array_set_size(frames, 1);
    if (symbol->len)
        g_array_index(frames, struct source_frame, 0).function = symbol->str;
    else if (frames->len && !g_array_index(frames, struct source_frame, 0).function)
        g_array_set_size(frames, 0);
}

void elf_object_name(struct elf_object *object, uint64_t offset, bool with_dwarf, GByteArray *reply)
{
    g_autoptr(GArray) frames = g_array_new(FALSE, TRUE, sizeof(struct source_frame));
    g_autoptr(GStringChunk) strings = g_string_chunk_new(ELF_MAX_TEXT);
    g_autoptr(GString) symbol = g_string_new(NULL);
    uint64_t start = offset;
    uint64_t address;
    uint64_t function;
    prepare_rules(object);
    if (mapped_elf_address(object->image, offset, &address)) {
        if (object->go && pclntab_name(object->go, address, &function, frames)) {
            mapped_elf_offset(object->image, function, &start);
        } else {
            find_symbol(object, offset, address, &start, symbol);
            if (with_dwarf)
                find_in_dwarf(object, address, frames, strings);
            name_outermost(frames, symbol);
        }
    }
    elf_encode_name(reply,
                    &(struct elf_name){MIN(start, offset),
                                       (const struct source_frame *)frames->data, frames->len});
}

uint64_t elf_object_inflated_bytes(const struct elf_object *object)
{
    return dwarf_image(object)->inflated_bytes + (object->alt ? object->alt->inflated_bytes : 0);
}

bool elf_object_drop_dwarf_cache(struct elf_object *object)
{
    if (!object->dwarf)
        return false;
    g_clear_pointer(&object->dwarf, dwarf_names_free);
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    object->wasted_ns = MAX(0, object->wasted_ns - (now - object->dropped_ns) / WASTE_ONE_IN);
    if (object->cache_lookups < LOOKUPS_PER_CACHE)
        object->wasted_ns += object->cache_cost_ns;
    object->dropped_ns = now;
    object->cache_lookups = 0;
    return true;
}

void elf_object_drop_pages(const struct elf_object *object)
{
    mapped_elf_drop_pages(object->image);
    mapped_elf_drop_pages(object->debug);
    mapped_elf_drop_pages(object->alt);
}
