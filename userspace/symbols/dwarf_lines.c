#include "symbols/dwarf_lines.h"

#include <stdbool.h>

#include "symbols/by_address.h"

#define NO_FILE UINT32_MAX

/* It holds until the next row's address. */
struct row {
    uint64_t address;
    uint32_t file, line;
};

struct dwarf_lines {
    const char **files;
    struct row *rows;
    size_t file_count, row_count;
};

static struct row row_of(Dwarf_Line *line)
{
    struct row row = {.file = NO_FILE};
    bool ends_code;
    Dwarf_Files *files;
    size_t file;
    int number;
    dwarf_lineaddr(line, &row.address);
    if (!dwarf_lineendsequence(line, &ends_code) && !ends_code &&
        !dwarf_line_file(line, &files, &file) && !dwarf_lineno(line, &number))
        row = (struct row){row.address, file, number};
    return row;
}

/* Of several rows for one address the last counts, and most others only change the column. */
static void add_row(struct dwarf_lines *lines, struct row row)
{
    if (lines->row_count && lines->rows[lines->row_count - 1].address == row.address)
        lines->row_count--;
    const struct row *last = lines->row_count ? &lines->rows[lines->row_count - 1] : NULL;
    if (!last || last->file != row.file || last->line != row.line)
        lines->rows[lines->row_count++] = row;
}

struct dwarf_lines *dwarf_lines_new(Dwarf_Die *unit, GStringChunk *paths, size_t *rows_read)
{
    struct dwarf_lines *lines = g_new0(struct dwarf_lines, 1);
    Dwarf_Lines *table;
    Dwarf_Files *files;
    size_t count;
    if (dwarf_getsrclines(unit, &table, &count) ||
        dwarf_getsrcfiles(unit, &files, &lines->file_count))
        return lines;

    lines->files = g_new(const char *, lines->file_count);
    for (size_t i = 0; i < lines->file_count; i++)
        lines->files[i] = g_string_chunk_insert_const(paths, dwarf_filesrc(files, i, NULL, NULL));
    lines->rows = g_new0(struct row, count);
    for (size_t i = 0; i < count; i++)
        add_row(lines, row_of(dwarf_onesrcline(table, i)));
    lines->rows = g_renew(struct row, lines->rows, lines->row_count);
    *rows_read += count;
    return lines;
}

void dwarf_lines_free(struct dwarf_lines *lines)
{
    g_free(lines->files);
    g_free(lines->rows);
    g_free(lines);
}

const char *dwarf_lines_file(const struct dwarf_lines *lines, uint64_t number)
{
    return number < lines->file_count ? lines->files[number] : NULL;
}

const char *dwarf_lines_find(const struct dwarf_lines *lines, uint64_t address, uint32_t *line)
{
    size_t end = count_up_to(lines->rows, lines->row_count, sizeof(struct row), address);
    if (!end)
        return NULL;
    *line = lines->rows[end - 1].line;
    return dwarf_lines_file(lines, lines->rows[end - 1].file);
}
