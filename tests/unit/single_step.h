/* Single-steps a program, and holds the unwinder against a shadow call stack at each instruction.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct step_counts {
    unsigned long whole;
    unsigned long cut; /* true as far as it goes */
    unsigned long wrong;
};

/*
 * Follows the main thread from its first instruction or, with between_marks, from one SIGUSR2 that
 * it sends itself to the next or its exit. Adds a line to places for each place where a stack was
 * not whole.
 */
struct step_counts single_step(char *const argv[], bool between_marks, GString *places);
