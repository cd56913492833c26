#include "process/mapping.h"

#include <fnmatch.h>
#include <string.h>

#include "base/array.h"
#include "process/code_files.h"

#define DELETED " (deleted)"

static enum mapping_kind kind_of(const char *path)
{
    if (strcmp(path, "[vdso]") == 0)
        return MAPPING_VDSO;
    if (path[0] != '/' || strcmp(path, "//anon") == 0 || strcmp(path, "/dev/zero") == 0 ||
        strcmp(path, "/anon_hugepage") == 0)
        return MAPPING_GENERATED;
    return fnmatch("*/jit-[0-9]*.dump", path, 0) == 0 ? MAPPING_JITDUMP : MAPPING_FILE;
}

void mapping_set_path(struct mapping *mapping, const char *name)
{
    size_t length = strlen(name) - (g_str_has_suffix(name, DELETED) ? strlen(DELETED) : 0);
    g_autofree char *path = g_strndup(name, length);
    mapping->path = g_ref_string_new_intern(path);
    mapping->kind = kind_of(path);
}

static void acquire(struct mapping *mapping)
{
    g_ref_string_acquire(mapping->path);
    if (mapping->file)
        code_file_ref(mapping->file);
}

static void release(void *element)
{
    struct mapping *mapping = element;
    g_ref_string_release(mapping->path);
    if (mapping->file)
        code_file_unref(mapping->file);
}

void mapping_show_file(struct mapping *mapping, const struct mapping *source, uint64_t offset)
{
    release(mapping);
    mapping->kind = source->kind;
    mapping->path = source->path;
    mapping->file = source->file;
    mapping->device = source->device;
    mapping->inode = source->inode;
    mapping->offset = offset;
    acquire(mapping);
}

GArray *mappings_new(void)
{
    GArray *mappings = array_of(struct mapping);
    g_array_set_clear_func(mappings, release);
    return mappings;
}

GArray *mappings_copy(const GArray *mappings)
{
    GArray *copy = g_array_append_vals(mappings_new(), mappings->data, mappings->len);
    array_each (struct mapping, mapping, copy)
        acquire(mapping);
    return copy;
}

static struct mapping *at(const GArray *mappings, unsigned index)
{
    return &g_array_index(mappings, struct mapping, index);
}

static unsigned first_ending_after(const GArray *mappings, uint64_t address)
{
    unsigned low = 0;
    for (unsigned high = mappings->len; low < high;) {
        unsigned middle = low + (high - low) / 2;
        if (at(mappings, middle)->end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

struct mapping *mappings_find(const GArray *mappings, uint64_t address)
{
    unsigned index = first_ending_after(mappings, address);
    return index < mappings->len && at(mappings, index)->start <= address ? at(mappings, index)
                                                                          : NULL;
}

/* Makes address a boundary, and returns the index of the first mapping from there on. */
static unsigned split_at(GArray *mappings, uint64_t address)
{
    unsigned index = first_ending_after(mappings, address);
    if (index == mappings->len || at(mappings, index)->start >= address)
        return index;
    struct mapping upper = *at(mappings, index);
    acquire(&upper);
    upper.offset += address - upper.start;
    upper.start = at(mappings, index)->end = address;
    g_array_insert_val(mappings, index + 1, upper);
    return index + 1;
}

/* mprotect() reports code again. A file, though, may be another under the same name and inode. */
static bool is_same_code(const struct mapping *old, const struct mapping *new)
{
    return old->kind == MAPPING_GENERATED &&
           (new->kind == MAPPING_GENERATED || new->path == old->path);
}

bool mappings_add(GArray *mappings, struct mapping *mapping)
{
    unsigned first = split_at(mappings, mapping->start);
    unsigned end = split_at(mappings, mapping->end);
    bool hides_met_code = false;
    for (unsigned i = first; i < end; i++) {
        const struct mapping *old = at(mappings, i);
        bool differs = !is_same_code(old, mapping);
        hides_met_code |= differs && old->met;
        mapping->replaced_code |= old->replaced_code || (differs && old->met);
        mapping->met |= !differs && old->met && mapping->kind == MAPPING_GENERATED;
    }
    if (end > first)
        g_array_remove_range(mappings, first, end - first);
    g_array_insert_vals(mappings, first, mapping, 1);
    return hides_met_code;
}

bool mappings_mark_gone(GArray *mappings, const GArray *present, uint64_t now_ns)
{
    bool any = false;
    array_each (struct mapping, mapping, mappings) {
        unsigned index = first_ending_after(present, mapping->start);
        if (index == present->len || at(present, index)->start >= mapping->end)
            mapping->gone_ns = now_ns;
        any |= mapping->gone_ns != 0;
    }
    return any;
}

bool mappings_drop_gone(GArray *mappings, uint64_t now_ns)
{
    bool any = false;
    unsigned kept = 0;
    array_each (struct mapping, mapping, mappings) {
        if (mapping->gone_ns && mapping->gone_ns <= now_ns)
            continue;
        any |= mapping->gone_ns != 0;
        struct mapping dropped = *at(mappings, kept);
        *at(mappings, kept++) = *mapping;
        *mapping = dropped;
    }
    g_array_set_size(mappings, kept);
    return any;
}
