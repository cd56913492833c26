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

static void release(struct mapping *mapping)
{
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

struct mappings *mappings_new(void)
{
    return g_rc_box_new0(struct mappings);
}

struct mappings *mappings_copy(const struct mappings *mappings)
{
    struct mappings *copy = mappings_new();
    copy->data = g_memdup2(mappings->data, mappings->len * sizeof(struct mapping));
    copy->len = mappings->len;
    array_each (struct mapping, mapping, copy)
        acquire(mapping);
    return copy;
}

struct mappings *mappings_ref(struct mappings *mappings)
{
    return g_rc_box_acquire(mappings);
}

static void free_room(struct mappings *mappings)
{
    if (mappings->data)
        g_free(mappings->data - mappings->room_before);
}

static void clear(void *data)
{
    struct mappings *mappings = data;
    array_each (struct mapping, mapping, mappings)
        release(mapping);
    free_room(mappings);
}

void mappings_unref(struct mappings *mappings)
{
    g_rc_box_release_full(mappings, clear);
}

static struct mapping *at(const struct mappings *mappings, unsigned index)
{
    return &mappings->data[index];
}

static void make_room(struct mappings *mappings)
{
    enum {
        LEAST_ROOM = 4
    };
    unsigned room = mappings->len / 4 + LEAST_ROOM;
    struct mapping *data = g_new(struct mapping, mappings->len + 2 * room) + room;
    if (mappings->len)
        memcpy(data, mappings->data, mappings->len * sizeof(*data));
    free_room(mappings);
    *mappings = (struct mappings){data, mappings->len, room, room};
}

/* These two move the shorter side. */
static void insert(struct mappings *mappings, unsigned index, const struct mapping *mapping)
{
    unsigned after = mappings->len - index;
    if (!(index < after ? mappings->room_before : mappings->room_after))
        make_room(mappings);
    if (index < after) {
        mappings->room_before--;
        mappings->data--;
        memmove(mappings->data, mappings->data + 1, index * sizeof(*mapping));
    } else {
        mappings->room_after--;
        memmove(at(mappings, index + 1), at(mappings, index), after * sizeof(*mapping));
    }
    mappings->len++;
    *at(mappings, index) = *mapping;
}

static void cut_out(struct mappings *mappings, unsigned first, unsigned end)
{
    for (unsigned i = first; i < end; i++)
        release(at(mappings, i));
    unsigned count = end - first;
    unsigned after = mappings->len - end;
    if (first < after) {
        memmove(at(mappings, count), mappings->data, first * sizeof(struct mapping));
        mappings->data += count;
        mappings->room_before += count;
    } else {
        memmove(at(mappings, first), at(mappings, end), after * sizeof(struct mapping));
        mappings->room_after += count;
    }
    mappings->len -= count;
}

static unsigned first_ending_after(const struct mappings *mappings, uint64_t address)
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

struct mapping *mappings_find(const struct mappings *mappings, uint64_t address)
{
    unsigned index = first_ending_after(mappings, address);
    return index < mappings->len && at(mappings, index)->start <= address ? at(mappings, index)
                                                                          : NULL;
}

/* Makes address a boundary, and returns the index of the first mapping from there on. */
static unsigned split_at(struct mappings *mappings, uint64_t address)
{
    unsigned index = first_ending_after(mappings, address);
    if (index == mappings->len || at(mappings, index)->start >= address)
        return index;
    struct mapping upper = *at(mappings, index);
    acquire(&upper);
    upper.offset += address - upper.start;
    upper.start = at(mappings, index)->end = address;
    insert(mappings, index + 1, &upper);
    return index + 1;
}

/* mprotect() reports code again. A file, though, may be another under the same name and inode. */
static bool is_same_code(const struct mapping *old, const struct mapping *new)
{
    return old->kind == MAPPING_GENERATED &&
           (new->kind == MAPPING_GENERATED || new->path == old->path);
}

bool mappings_add(struct mappings *mappings, struct mapping *mapping)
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
        cut_out(mappings, first, end);
    insert(mappings, first, mapping);
    return hides_met_code;
}

bool mappings_mark_gone(struct mappings *mappings, const struct mappings *present, uint64_t now_ns)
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

bool mappings_drop_gone(struct mappings *mappings, uint64_t now_ns)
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
    if (kept < mappings->len)
        cut_out(mappings, kept, mappings->len);
    return any;
}
