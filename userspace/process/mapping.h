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

/* Of struct mapping, in order of address. It releases each one's path and file. */
GArray *mappings_new(void);
GArray *mappings_copy(const GArray *mappings);
struct mapping *mappings_find(const GArray *mappings, uint64_t address);

/* Takes mapping's references. Returns whether it hides other code that stacks have met. */
bool mappings_add(GArray *mappings, struct mapping *mapping);

/* Marks those that present, as read at now_ns, has nothing of. Returns whether any is marked. */
bool mappings_mark_gone(GArray *mappings, const GArray *present, uint64_t now_ns);
/* Removes those that had gone by now_ns. Returns whether any is still marked. */
bool mappings_drop_gone(GArray *mappings, uint64_t now_ns);
