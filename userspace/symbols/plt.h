/* Where the stubs of the procedure linkage table lead. */
#pragma once

#include "symbols/mapped_elf.h"

struct plt_stub {
    uint64_t start;     /* virtual addresses */
    uint64_t resolver;  /* of an indirect function in this same file, if there is no symbol */
    const char *symbol; /* as the file spells it */
};

bool plt_find(const struct mapped_elf *image, uint64_t address, struct plt_stub *stub);
