/* When a file's DWARF is given up, because the reader has no room to keep what it reads of it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <libelf.h>

#include "base/clock.h"
#include "base/fd.h"
#include "symbols/elf_object.h"

enum {
    MEMORY = 16 << 20
};

/* Names code for that much CPU time, or until there is a remark. It returns that. */
static enum elf_remark name_for(int64_t cpu_ms, int names_per_cache)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *path = g_canonicalize_filename("../../fixtures/names/named", self);
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    Elf64_Ehdr header;
    assert_int_equal(read(fd, &header, sizeof(header)), sizeof(header));
    struct elf_object *object = elf_object_new(fd, MEMORY, false);
    assert_true(elf_object_wants_dwarf(object, header.e_entry));

    g_autoptr(GByteArray) reply = g_byte_array_new();
    int64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + cpu_ms * NS_PER_MS;
    while (!elf_object_remark(object) && clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns) {
        for (int i = 0; i < names_per_cache; i++)
            elf_object_name(object, header.e_entry, true, g_byte_array_set_size(reply, 0));
        elf_object_drop_dwarf_cache(object);
    }
    enum elf_remark remark = elf_object_remark(object);
    elf_object_free(object);
    return remark;
}

static void a_cache_that_is_made_anew_for_few_names_is_given_up(void **state G_GNUC_UNUSED)
{
    assert_int_equal(name_for(10000, 7), ELF_REMARK_DWARF_TOO_LARGE);
}

static void a_cache_that_serves_eight_names_is_made_again(void **state G_GNUC_UNUSED)
{
    assert_int_equal(name_for(1500, 8), 0);
}

int main(void)
{
    elf_version(EV_CURRENT);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cache_that_is_made_anew_for_few_names_is_given_up),
        cmocka_unit_test(a_cache_that_serves_eight_names_is_made_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
