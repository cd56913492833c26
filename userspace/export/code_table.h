/*
 * The stacks of any number of recordings under one numbering, with printable names. Everything is
 * numbered from 1, after what it refers to; 0 is "none", and text 0 is empty.
 */
#pragma once

#include "analysis/stack_time.h"

struct code_module {
    enum rec_code code;
    uint32_t path, build_id; /* texts */
};

struct code_function {
    uint32_t name, file; /* texts */
    uint32_t module;
};

struct code_line {
    uint32_t function, line;
    uint32_t outer; /* the line that it is inlined into */
};

struct code_location {
    uint64_t offset; /* in a native file, and otherwise 0 */
    uint32_t module;
    uint32_t line; /* the innermost; there always is one */
};

/* Stacks of one frame, in brackets. */
enum code_root {
    ROOT_TRUNCATED,
    ROOT_MISSED,
    ROOT_WAITING,
    ROOT_UNSAMPLED,
    ROOT_COUNT,
};

struct code_table {
    struct intern *texts, *modules, *functions, *lines, *locations;
    struct intern *stacks; /* of struct rec_stack */
    uint32_t roots[ROOT_COUNT];

    const struct recording *recording;
    GArray *recorded_locations, *recorded_stacks; /* their numbers here, or 0 */
    GArray *path;
    GString *label;
};

struct code_table *code_table_new(void);
void code_table_free(struct code_table *table);

uint32_t code_table_add_text(struct code_table *table, const char *bytes);
const char *code_table_text(const struct code_table *table, uint32_t text);

/* Comes before the stacks of a view. */
void code_table_begin(struct code_table *table, const struct view *view);
/* Never 0: a frame in brackets stands for a stack that is missing, or for its missing root. */
uint32_t code_table_add_stack(struct code_table *table, const struct stack_time *time);
/* Sets functions to a stack's, inlined ones too, outermost first. */
void code_table_functions(const struct code_table *table, uint32_t stack, GArray *functions);
