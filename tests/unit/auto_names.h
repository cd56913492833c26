#pragma once

#include "jit/jit_names.h"

static inline void free_names(struct jit_names **names)
{
    jit_names_free(*names);
}

#define auto_names __attribute__((cleanup(free_names))) struct jit_names *
