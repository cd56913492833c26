#include "profctl/table.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"

struct column {
    int width;
    bool left;
};

struct table {
    struct column *columns;
    unsigned column_count;
    GPtrArray *cells;
    GByteArray *colours; /* by cell */
    uint8_t colour;
};

static int width_of(const char *text)
{
    int width = 0;
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        width += g_unichar_iszerowidth(character) ? 0 : 1 + g_unichar_iswide(character);
    }
    return width;
}

struct table *table_new(const char *headings)
{
    g_auto(GStrv) names = g_strsplit(headings, "|", -1);
    struct table *table = g_new0(struct table, 1);
    table->column_count = g_strv_length(names);
    table->columns = g_new0(struct column, table->column_count);
    table->cells = g_ptr_array_new_with_free_func(g_free);
    table->colours = g_byte_array_new();
    table->colour = COLOUR_BOLD;
    for (unsigned i = 0; i < table->column_count; i++) {
        table->columns[i].left = names[i][0] == '<';
        table_cell(table, "%s", names[i] + table->columns[i].left);
    }
    table->colour = COLOUR_PLAIN;
    return table;
}

void table_colour(struct table *table, enum colour colour)
{
    table->colour = colour;
}

void table_free(struct table *table)
{
    g_free(table->columns);
    g_ptr_array_unref(table->cells);
    g_byte_array_unref(table->colours);
    g_free(table);
}

void table_cell(struct table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *bytes = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    char *text = text_printable(bytes);
    struct column *column = &table->columns[table->cells->len % table->column_count];
    int width = width_of(text);
    column->width = MAX(column->width, width);
    g_ptr_array_add(table->cells, text);
    g_byte_array_append(table->colours, &table->colour, 1);
}

void table_count(struct table *table, uint64_t count)
{
    table_cell(table, "%" PRIu64, count);
}

void table_duration(struct table *table, uint64_t ns)
{
    g_autofree char *text = format_duration(ns);
    table_cell(table, "%s", ns ? text : "0");
}

void table_share(struct table *table, uint64_t part, uint64_t whole)
{
    table_cell(table, "%.1f%%", whole ? 100 * (double)part / (double)whole : 0);
}

static bool shows_colour(void)
{
    return isatty(STDOUT_FILENO) && !*(g_getenv("NO_COLOR") ?: "") &&
           !g_str_equal(g_getenv("TERM") ?: "dumb", "dumb");
}

void table_print(const struct table *table)
{
    bool coloured = shows_colour();
    int spaces = 0; /* written only before text, so that no line ends in them */
    for (unsigned i = 0; i < table->cells->len; i++) {
        const struct column *column = &table->columns[i % table->column_count];
        const char *text = table->cells->pdata[i];
        int padding = column->width - width_of(text);
        spaces += column->left ? 0 : padding;
        if (*text) {
            if (coloured && table->colours->data[i])
                printf("%*s\033[%dm%s\033[m", spaces, "", table->colours->data[i], text);
            else
                printf("%*s%s", spaces, "", text);
            spaces = 0;
        }
        spaces += 2 + (column->left ? padding : 0);
        if ((i + 1) % table->column_count == 0) {
            putchar('\n');
            spaces = 0;
        }
    }
}
