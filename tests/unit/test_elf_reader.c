#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/sanitizer.h"
#include "symbols/elf_reader.h"

enum {
    MEMORY = 16 << 20,
    SHORT_LIMIT_MS = ADDRESS_SANITIZER ? 3000 : 300,
};

struct fixture {
    struct elf_reader *reader;
    char *bytes; /* of a small program with DWARF */
    size_t size;
    uint64_t entry; /* the offset of its _start */
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = g_new0(struct fixture, 1);
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *path = g_canonicalize_filename("../../fixtures/names/named", self);
    assert_true(g_file_get_contents(path, &fixture->bytes, &fixture->size, NULL));
    fixture->entry = ((Elf64_Ehdr *)fixture->bytes)->e_entry;
    fixture->reader = elf_reader_new(MEMORY);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    elf_reader_free(fixture->reader);
    g_free(fixture->bytes);
    g_free(fixture);
    return 0;
}

static int memory_file(const void *bytes, size_t size)
{
    int fd = memfd_create("subject", MFD_CLOEXEC);
    assert_int_equal(write(fd, bytes, size), size);
    return fd;
}

static struct elf_file *open_fd(struct fixture *fixture, int fd)
{
    struct elf_file *file = elf_file_open(fixture->reader, fd, -1, "/subject", NULL);
    assert_non_null(file);
    return file;
}

static struct elf_file *open_copy(struct fixture *fixture)
{
    return open_fd(fixture, memory_file(fixture->bytes, fixture->size));
}

static void add_outermost(void *names, size_t index, const struct elf_name *name)
{
    assert_int_equal(index, ((GPtrArray *)names)->len);
    g_ptr_array_add(names, g_strdup(name->frame_count ? name->frames[0].function : ""));
}

/* The outermost name at each of count offsets; NULL on failure. */
static GPtrArray *name_range(struct elf_file *file, uint64_t first, size_t count, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autofree uint64_t *offsets = g_new(uint64_t, count);
    for (size_t i = 0; i < count; i++)
        offsets[i] = first + i;
    if (!elf_file_names(file, offsets, count, add_outermost, names, error))
        return NULL;
    assert_int_equal(names->len, count);
    return g_steal_pointer(&names);
}

static void add_rows(void *all, G_GNUC_UNUSED size_t index, const struct unwind_row *rows,
                     size_t count)
{
    g_array_append_vals(all, rows, count);
}

static void assert_works(struct fixture *fixture, struct elf_file *file)
{
    g_autoptr(GPtrArray) names = name_range(file, fixture->entry, 1, NULL);
    assert_string_equal(names ? names->pdata[0] : "", "_start");
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(struct unwind_row));
    uint64_t into = fixture->entry % UNWIND_PAGE_BYTES;
    assert_true(elf_file_rules(file, &fixture->entry, 1, add_rows, rows, NULL));
    guint row = rows->len - 1;
    while (g_array_index(rows, struct unwind_row, row).start > into + 8)
        row--;
    assert_int_equal(g_array_index(rows, struct unwind_row, row).rule.kind, UNWIND_OUTERMOST);
}

static char *read_proc(pid_t pid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    char *text;
    assert_true(g_file_get_contents(path, &text, NULL, NULL));
    return text;
}

static int count_descriptors(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/fd", pid);
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
    assert_non_null(directory);
    int count = 0;
    while (g_dir_read_name(directory))
        count++;
    return count;
}

static pid_t child_of(const struct fixture *fixture)
{
    pid_t child = elf_reader_child(fixture->reader);
    assert_true(child > 0);
    return child;
}

static void signal_child(struct fixture *fixture, int signal)
{
    siginfo_t change;
    assert_int_equal(kill(child_of(fixture), signal), 0);
    assert_int_equal(waitid(P_PID, child_of(fixture), &change, WEXITED | WSTOPPED | WNOWAIT), 0);
}

static void names_the_vdso(void **state)
{
    const Elf64_Ehdr *vdso = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    size_t size = vdso->e_shoff + vdso->e_shnum * sizeof(Elf64_Shdr);
    struct elf_file *file = open_fd(*state, memory_file(vdso, size));
    g_autoptr(GPtrArray) names = name_range(file, 0, size, NULL);
    assert_true(g_ptr_array_find_with_equal_func(names, "clock_gettime", g_str_equal, NULL));
    assert_int_equal(strlen(elf_file_build_id(file)), 40);
    elf_file_close(file);
}

/* More than fit in one request, or in one reply. */
static void many_pages_at_once_have_the_rules_of_each_alone(void **state)
{
    struct elf_file *file = open_fd(*state, open("/proc/self/exe", O_RDONLY | O_CLOEXEC));
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GArray) apart = g_array_new(FALSE, FALSE, sizeof(struct unwind_row));
    g_autoptr(GArray) together = g_array_copy(apart);
    const Elf64_Ehdr *own_header = (const Elf64_Ehdr *)getauxval(AT_PHDR) - 1;
    uint64_t offsets[700];
    for (size_t i = 0; i < G_N_ELEMENTS(offsets); i++) {
        offsets[i] = own_header->e_entry + g_rand_int_range(random, 0, 1 << 17);
        assert_true(elf_file_rules(file, &offsets[i], 1, add_rows, apart, NULL));
    }
    assert_true(elf_file_rules(file, offsets, G_N_ELEMENTS(offsets), add_rows, together, NULL));
    assert_true(apart->len > 2 * G_N_ELEMENTS(offsets));
    assert_int_equal(together->len, apart->len);
    assert_memory_equal(together->data, apart->data, apart->len * sizeof(struct unwind_row));
    elf_file_close(file);
}

static void child_is_confined_and_keeps_nothing_of_a_closed_file(void **state)
{
    struct fixture *fixture = *state;
    auto_fd int inheritable = open("/dev/null", O_RDONLY);
    assert_true(inheritable >= 0);
    int own_descriptors = count_descriptors(getpid());
    struct elf_file *file = open_copy(fixture);
    assert_works(fixture, file);
    elf_file_close(file);
    assert_int_equal(count_descriptors(getpid()), own_descriptors + 1); /* the socket */

    g_autofree char *status = read_proc(child_of(fixture), "status");
    assert_non_null(strstr(status, "Name:\tprofd-elf\n"));
    assert_non_null(strstr(status, "CapPrm:\t0000000000000000\n"));
    assert_non_null(strstr(status, "NoNewPrivs:\t1\nSeccomp:\t2\n"));
    assert_null(strstr(status, "Uid:\t0\t"));
    if (geteuid() != 0)
        return; /* only root may look any further into the child */
    g_autofree char *environment = read_proc(child_of(fixture), "environ");
    g_autofree char *maps = read_proc(child_of(fixture), "maps");
    assert_string_equal(environment, "");
    assert_null(strstr(maps, "subject"));
    assert_int_equal(count_descriptors(child_of(fixture)), 2 + ADDRESS_SANITIZER);
}

static void a_killed_child_costs_no_file(void **state)
{
    struct fixture *fixture = *state;
    struct elf_file *files[] = {open_copy(fixture), open_copy(fixture)};
    signal_child(fixture, SIGKILL);
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        assert_works(fixture, files[i]);
        assert_null(elf_file_remark(files[i]));
        elf_file_close(files[i]);
    }
    assert_int_equal(elf_reader_restarts(fixture->reader), 1);
}

static void a_file_truncated_while_mapped_fails_alone(void **state)
{
    struct fixture *fixture = *state;
    auto_fd int fd = memory_file(fixture->bytes, fixture->size);
    struct elf_file *victim = open_fd(fixture, dup(fd));
    struct elf_file *other = open_copy(fixture);
    assert_int_equal(ftruncate(fd, 0), 0);
    for (int i = 0; i < 2; i++) {
        g_autoptr(GError) error = NULL;
        assert_null(name_range(victim, fixture->entry, 1, &error));
        assert_non_null(strstr(error->message, "/subject was overwritten while in use"));
        assert_works(fixture, other);
        assert_int_equal(elf_reader_restarts(fixture->reader), 1);
    }
    elf_file_close(victim);
    elf_file_close(other);
}

static void a_hang_costs_dwarf_or_else_that_file(void **state)
{
    struct fixture *fixture = *state;
    struct elf_file *victim = open_copy(fixture);
    struct elf_file *other = open_copy(fixture);
    elf_reader_set_time_limit(fixture->reader, SHORT_LIMIT_MS);
    signal_child(fixture, SIGSTOP);
    assert_works(fixture, victim);
    assert_string_equal(elf_file_remark(victim),
                        "/subject: no inlines or lines: its DWARF took too long to read");

    signal_child(fixture, SIGSTOP);
    for (int i = 0; i < 2; i++) {
        g_autoptr(GError) error = NULL;
        assert_null(name_range(victim, fixture->entry, 1, &error));
        assert_int_equal(error->code, ETIMEDOUT);
        assert_works(fixture, other);
        assert_int_equal(elf_reader_restarts(fixture->reader), 2);
    }
    elf_file_close(victim);
    elf_file_close(other);
}

static uint64_t heap_kib(const struct fixture *fixture)
{
    g_autofree char *status = read_proc(child_of(fixture), "status");
    return g_ascii_strtoull(strstr(status, "RssAnon:") + strlen("RssAnon:"), NULL, 10);
}

static void files_beyond_the_memory_are_shed_and_sent_again(void **state)
{
    struct fixture *fixture = *state;
    elf_reader_free(fixture->reader);
    fixture->reader = elf_reader_new(1 << 20);
    struct elf_file *files[400];
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        assert_works(fixture, files[i] = open_copy(fixture));
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        assert_works(fixture, files[i]);

    /* The sanitizer has a heap of its own, which the child cannot measure. */
    assert_true(ADDRESS_SANITIZER || heap_kib(fixture) < 2048);
    assert_int_equal(elf_reader_restarts(fixture->reader), 0);
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        elf_file_close(files[i]);
}

static void a_loan_is_used_and_given_back_at_once(void **state)
{
    struct fixture *fixture = *state;
    elf_reader_free(fixture->reader);
    fixture->reader = elf_reader_new(4 << 20);
    elf_reader_lend(fixture->reader, 1 << 20);
    struct elf_file *files[400];
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        assert_works(fixture, files[i] = open_copy(fixture));
    uint64_t lent_kib = heap_kib(fixture);
    elf_reader_lend(fixture->reader, 0);
    assert_true(ADDRESS_SANITIZER || heap_kib(fixture) + 256 < lent_kib);
    assert_int_equal(elf_reader_restarts(fixture->reader), 0);
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        elf_file_close(files[i]);
}

static void what_is_not_elf_is_refused(void **state)
{
    struct fixture *fixture = *state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    int fds[] = {memory_file("", 0), memory_file("#!/bin/sh\n", 10),
                 memory_file(fixture->bytes, 20), ends[0], ends[1]};
    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(elf_file_open(fixture->reader, fds[i], -1, "/odd", &error));
        assert_non_null(strstr(error->message, "/odd is not a readable ELF file"));
        assert_int_equal(fcntl(fds[i], F_GETFD), -1);
    }
}

static void an_enormous_symbol_table_is_passed_over(void **state)
{
    struct fixture *fixture = *state;
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)fixture->bytes;
    Elf64_Shdr *sections = (Elf64_Shdr *)(fixture->bytes + header->e_shoff);
    for (int i = 0; i < header->e_shnum; i++)
        if (sections[i].sh_type == SHT_SYMTAB)
            sections[i].sh_size = sizeof(Elf64_Sym) << 32;
    int fd = memory_file(fixture->bytes, fixture->size);
    assert_int_equal(ftruncate(fd, INT64_C(1) << 40), 0);
    struct elf_file *file = open_fd(fixture, fd);
    g_autoptr(GPtrArray) names = name_range(file, fixture->entry, 1, NULL);
    assert_string_equal(names->pdata[0], "");
    assert_non_null(strstr(elf_file_remark(file), "symbol table is too large"));
    elf_file_close(file);
}

static int damaged_copy(const struct fixture *fixture, GRand *random)
{
    g_autofree char *bytes = g_memdup2(fixture->bytes, fixture->size);
    int32_t size = (int32_t)fixture->size;
    /* Headers, symbols and DWARF are at the two ends. */
    for (int left = g_rand_int_range(random, 1, 30); left > 0; left--) {
        int32_t at = g_rand_int_range(random, -6000, 1500);
        memset(&bytes[at < 0 ? size + at - 8 : at], g_rand_int_range(random, 0, 256),
               g_rand_int_range(random, 1, 9));
    }
    return memory_file(bytes,
                       g_rand_int_range(random, 0, 8) ? size : g_rand_int_range(random, 0, size));
}

static void damaged_files_answer_or_say_why_and_harm_no_other(void **state)
{
    struct fixture *fixture = *state;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(struct unwind_row));
    struct elf_file *sound = open_copy(fixture);
    uint64_t page = fixture->entry / UNWIND_PAGE_BYTES * UNWIND_PAGE_BYTES;
    for (int i = 0; i < 200; i++) {
        g_autoptr(GError) error = NULL;
        struct elf_file *file =
            elf_file_open(fixture->reader, damaged_copy(fixture, random), -1, "/damaged", &error);
        bool has_rules = file && elf_file_rules(file, &page, 1, add_rows, rows, &error);
        g_autoptr(GPtrArray) names = has_rules ? name_range(file, page, 600, &error) : NULL;
        assert_true(names || g_str_has_prefix(error->message, "/damaged "));
        elf_file_close(file);
        assert_works(fixture, sound);
    }
    assert_null(elf_file_remark(sound));
    elf_file_close(sound);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
    elf_reader_serve_if_child(argc, argv);
    const struct CMUnitTest tests[] = {
        TEST(names_the_vdso),
        TEST(many_pages_at_once_have_the_rules_of_each_alone),
        TEST(child_is_confined_and_keeps_nothing_of_a_closed_file),
        TEST(a_killed_child_costs_no_file),
        TEST(a_file_truncated_while_mapped_fails_alone),
        TEST(a_hang_costs_dwarf_or_else_that_file),
        TEST(files_beyond_the_memory_are_shed_and_sent_again),
        TEST(a_loan_is_used_and_given_back_at_once),
        TEST(what_is_not_elf_is_refused),
        TEST(an_enormous_symbol_table_is_passed_over),
        TEST(damaged_files_answer_or_say_why_and_harm_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
