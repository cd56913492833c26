/* Aligned columns on stdout. Cells may hold any bytes. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct table table_t;

/* Headings are separated by '|'. A column whose heading starts with '<' is aligned left. */
struct table *table_new(const char *headings);
void table_free(struct table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(table_t, table_free)

enum colour {
    COLOUR_PLAIN = 0,
    COLOUR_BOLD = 1,
    COLOUR_RED = 31,
    COLOUR_BLUE = 34,
};

/* Of the cells that follow. It shows only on a terminal, and not if NO_COLOR is set. */
void table_colour(struct table *table, enum colour colour);

/* Each fills the next cell, row by row. */
void table_cell(struct table *table, const char *format, ...) G_GNUC_PRINTF(2, 3);
void table_count(struct table *table, uint64_t count);
void table_duration(struct table *table, uint64_t ns);
void table_share(struct table *table, uint64_t part, uint64_t whole);

void table_print(const struct table *table);
