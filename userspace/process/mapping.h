/* The executable mappings of an address space. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct code_file;

enum mapping_kind {
    MAPPING_FILE,
    MAPPING_GENERATED,
    MAPPING_VDSO,
    MAPPING_JITDUMP
};

struct mapping {
    uint64_t start, end, offset;
    uint64_t device, inode;
    uint64_t mapped_ns;
    uint64_t gone_ns;       /* when it was seen to have been unmapped, or 0 */
    char *path;             /* an interned GRefString */
    struct code_file *file; /* once a stack has met it */
    uint8_t kind;           /* enum mapping_kind */
    bool met;               /* by a stack, or it may be: it is in the kernel's code table */
    bool taught;            /* to the kernel, if there was room */
    bool replaced_code;     /* it took the place of other code that stacks had met */
    bool compared;          /* with the file that it might be a copy of */
};

/* Sets path and kind from the name that the kernel gives a mapping. */
void mapping_set_path(struct mapping *mapping, const char *name);
/* Makes it show source's file from offset on. */
void mapping_show_file(struct mapping *mapping, const struct mapping *source, uint64_t offset);

/*
 * In order of address, with room at both ends: the kernel maps from the top down, and /proc lists
 * from the bottom up. It releases each one's path and file.
 */
struct mappings {
    struct mapping *data;
    unsigned len;
    unsigned room_before, room_after;
};

struct mappings *mappings_new(void);
struct mappings *mappings_copy(const struct mappings *mappings);
struct mappings *mappings_ref(struct mappings *mappings);
void mappings_unref(struct mappings *mappings);
typedef struct mappings mappings_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(mappings_t, mappings_unref)

struct mapping *mappings_find(const struct mappings *mappings, uint64_t address);

/* Takes mapping's references. Returns whether it hides other code that stacks have met. */
bool mappings_add(struct mappings *mappings, struct mapping *mapping);

/* Marks those that present, as read at now_ns, has nothing of. Returns whether any is marked. */
bool mappings_mark_gone(struct mappings *mappings, const struct mappings *present, uint64_t now_ns);
/* Removes those that had gone by now_ns. Returns whether any is still marked. */
bool mappings_drop_gone(struct mappings *mappings, uint64_t now_ns);
