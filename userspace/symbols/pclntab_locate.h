/* Finds Go's function table, and the addresses that its offsets count from, without symbols. */
#pragma once

#include "base/elf_image.h"

struct pclntab_location {
    struct bytes table;    /* from its header on */
    bool since_1_20;       /* else it has the layout of Go 1.18 and 1.19 */
    uint64_t text;         /* where Go's code starts */
    struct bytes funcdata; /* holds the trees of inlined calls */
};

/* The header's 64-bit words. Those from PCLNTAB_NAMES on are offsets from the header. */
enum {
    PCLNTAB_FUNCTION_COUNT = 1,
    PCLNTAB_NAMES = 4,
    PCLNTAB_UNITS,
    PCLNTAB_FILES,
    PCLNTAB_VALUES,
    PCLNTAB_FUNCTIONS,
};

bool pclntab_locate(Elf *elf, struct pclntab_location *location);
