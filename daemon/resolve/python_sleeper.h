/* The daemon's side of the Python walk, for a thread that stays blocked. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "python_stack.h"

/* NULL if it has no Python frames. Adds their code to codes (struct python_code_record). */
struct python_stack *python_sleeper_read(uint32_t tid, uint64_t thread_pointer, uint64_t seed,
                                         GPtrArray *codes);
