/* Recognises a file that holds the CPython interpreter. */
#pragma once

#include <gelf.h>
#include <stdint.h>

enum python_variant {
    PYTHON_ABSENT,
    PYTHON_ORDINARY,
    PYTHON_FREE_THREADED,
    PYTHON_DEBUG,
};

struct python_build {
    uint32_t variant; /* enum python_variant */
    uint32_t version; /* as sys.hexversion; 0 before 3.11, which do not say */
};

struct python_build python_build_find(Elf *elf);

/* Its minor version if its frames can be read, else 0. */
unsigned python_build_minor(struct python_build build);
/* Why its frames cannot be read; NULL if they can, or if it is no interpreter. */
char *python_build_remark(struct python_build build);
