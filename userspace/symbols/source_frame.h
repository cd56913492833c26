#pragma once

#include <stdint.h>

/* One function at an address. An address has several where calls were inlined. */
struct source_frame {
    const char *function;
    const char *file; /* NULL if unknown */
    uint32_t line;    /* 0 if unknown */
};
