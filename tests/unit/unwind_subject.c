#include "unwind_subject.h"

#include <string.h>

struct unwind_subject *unwind_subject_new(GBytes *bytes)
{
    struct unwind_subject *file = g_new0(struct unwind_subject, 1);
    elf_version(EV_CURRENT);
    file->bytes = bytes;
    file->elf = elf_memory((char *)g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    g_assert_nonnull(file->elf);
    file->go = pclntab_new(file->elf);
    file->cfi = cfi_new(file->elf, NULL, file->go);
    file->pages = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    return file;
}

char *unwind_subject_contents(const char *path, size_t *size)
{
    char *contents = NULL;
    GError *error = NULL;
    g_file_get_contents(path, &contents, size, &error);
    g_assert_no_error(error);
    return contents;
}

struct unwind_subject *unwind_subject_open(const char *path)
{
    size_t size;
    char *contents = unwind_subject_contents(path, &size);
    return unwind_subject_new(g_bytes_new_take(contents, size));
}

void unwind_subject_free(struct unwind_subject *file)
{
    g_hash_table_unref(file->pages);
    cfi_free(file->cfi);
    pclntab_free(file->go);
    elf_end(file->elf);
    g_bytes_unref(file->bytes);
    g_free(file);
}

static GArray *read_page(struct unwind_subject *file, uint64_t page)
{
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(struct unwind_row));
    cfi_rows(file->cfi, page, UNWIND_PAGE_BYTES, rows);
    const struct unwind_row *row = &g_array_index(rows, struct unwind_row, 0);
    g_assert_true(rows->len > 0 && row[0].start == 0);
    for (guint i = 1; i < rows->len; i++) {
        g_assert_true(row[i].start > row[i - 1].start && row[i].start < UNWIND_PAGE_BYTES);
        g_assert_true(memcmp(&row[i].rule, &row[i - 1].rule, sizeof(row->rule)) != 0);
    }
    return rows;
}

struct unwind_rule unwind_subject_rule(struct unwind_subject *file, uint64_t address)
{
    uint64_t page = address - address % UNWIND_PAGE_BYTES;
    GArray *rows = g_hash_table_lookup(file->pages, (void *)page);
    if (!rows) {
        rows = read_page(file, page);
        g_hash_table_insert(file->pages, (void *)page, rows);
    }
    const struct unwind_row *row = &g_array_index(rows, struct unwind_row, rows->len - 1);
    while (row->start > address - page)
        row--;
    return row->rule;
}

char *unwind_fixture(const char *name)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *directory = g_path_get_dirname(self);
    return g_build_filename(directory, "../fixtures/unwind", name, NULL);
}

char **output_lines(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *command = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *output = NULL;
    int status = -1;
    g_spawn_command_line_sync(command, &output, NULL, &status, NULL);
    if (status)
        g_error("%s failed", command);
    /* g_strsplit is quadratic under AddressSanitizer. */
    return g_strsplit_set(output, "\n", -1);
}
