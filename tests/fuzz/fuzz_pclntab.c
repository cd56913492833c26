/* An ELF file with Go's function table: finding it, names with inlined calls, and unwind rules. */
#include <string.h>

#include "base/array.h"
#include "symbols/mapped_elf.h"
#include "symbols/pclntab_locate.h"
#include "target.h"
#include "unwind/go_rules.h"

enum {
    FUNCTIONS_READ = 16,
    PLACES_A_FUNCTION = 8,
};

static void check_name(const struct pclntab *table, uint64_t address)
{
    g_autoptr(GArray) frames = array_of(struct source_frame);
    uint64_t start = 0;
    bool named = pclntab_name(table, address, &start, frames);
    g_assert_true(named == (frames->len > 0) && start <= address);
    array_each (struct source_frame, frame, frames)
        g_assert_true(strlen(frame->function) && (!frame->file || strlen(frame->file)));
}

static void check_rules(Elf *elf, const struct pclntab *table, const struct go_function *function)
{
    g_autoptr(GArray) rows = array_of(struct unwind_row);
    uint32_t size = go_rules(elf, table, function, rows);
    g_assert_cmpuint(size, <=, function->next - function->start);
    array_each (struct unwind_row, row, rows)
        g_assert_true(row == (void *)rows->data || row->start > row[-1].start);
}

void target_run(struct bytes input)
{
    g_autofree char *image = g_memdup2(input.data, input.size);
    g_autoptr(Elf) elf = elf_memory(image, input.size);
    struct pclntab *table = elf_kind(elf) == ELF_K_ELF ? pclntab_new(elf) : NULL;
    if (!table)
        return;
    uint64_t end;
    struct go_function function;
    pclntab_span(table, &function.next, &end);
    pclntab_has_callbacks(table);
    for (int i = 0; i < FUNCTIONS_READ && pclntab_function(table, function.next, &function); i++) {
        for (uint64_t place = 0; place < PLACES_A_FUNCTION; place++)
            check_name(table, function.start + place * place);
        check_rules(elf, table, &function);
    }
    pclntab_free(table);
}

enum {
    FUNCTIONS = 6,
    FUNCTION_BYTES = 64,
};

/* The Go compiler's smallest program is a megabyte, in which no mutation would find the table. */
struct small_program {
    Elf64_Ehdr header;
    Elf64_Phdr segments[2];
    Elf64_Dyn dynamic[3];
    Elf64_Rela relocation;
    uint64_t module[41];
    uint64_t table[PCLNTAB_FUNCTIONS + 1];
    char names[128];
    uint32_t units[1];
    char files[8];
    uint8_t values[24];
    uint32_t functions[2 * FUNCTIONS + 2], records[FUNCTIONS][18];
    uint32_t inlined_calls[10];
    uint8_t code[FUNCTIONS][FUNCTION_BYTES];
};

#define AT(member) offsetof(struct small_program, member)
#define IN_TABLE(member) (AT(member) - AT(table))

static void add_functions(struct small_program *program, bool since_1_20)
{
    static const char *const names[FUNCTIONS] = {"main.main",         "runtime.goexit",
                                                 "runtime.clone",     "runtime.asmcgocall",
                                                 "runtime.sigreturn", "_cgoexp_f"};
    static const uint8_t flags[FUNCTIONS] = {0, 1, 2, 2};
    GElf_Shdr text;
    g_autofree char *path = fixture_path("unwind/go_stripped");
    g_autoptr(GBytes) real = contents_of(path);
    g_autoptr(Elf) elf = elf_memory((char *)g_bytes_get_data(real, NULL), g_bytes_get_size(real));
    g_assert_nonnull(elf_image_section(elf, ".text", &text));
    memcpy(program->code, elf_image_at(elf, text.sh_addr).data, sizeof(program->code));

    char *name = program->names;
    for (size_t i = 0; i < FUNCTIONS; i++) {
        uint32_t *record = program->records[i];
        program->functions[2 * i] = i * FUNCTION_BYTES;
        program->functions[2 * i + 1] = (char *)record - (char *)program->functions;
        program->functions[2 * i + 2] = (i + 1) * FUNCTION_BYTES;
        /* Its name, heights, files, lines and number of pcdata. */
        memcpy(record, (uint32_t[]){0, name - program->names, 0, 0, 1, 8, 11, 3}, 32);
        record[9 + since_1_20] = flags[i] << 8 | 4 << 24;
        record[12 + since_1_20] = 16;
        name = stpcpy(name, names[i]) + 1;
    }
}

void target_make_seeds(void)
{
    for (int since_1_20 = 0; since_1_20 < 2; since_1_20++) {
        struct small_program program = {
            .header = {{0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                       ET_DYN,
                       EM_X86_64,
                       EV_CURRENT,
                       .e_phoff = AT(segments),
                       .e_phentsize = sizeof(Elf64_Phdr),
                       .e_phnum = 2},
            .segments = {{PT_LOAD, PF_W | PF_X, .p_filesz = sizeof(program)},
                         {PT_DYNAMIC, 0, AT(dynamic), .p_filesz = sizeof(program.dynamic)}},
            .dynamic = {{DT_RELA, {AT(relocation)}}, {DT_RELASZ, {sizeof(Elf64_Rela)}}},
            .relocation = {AT(module), 0, since_1_20 ? AT(table) : 0},
            .module =
                {AT(table),
                 AT(names), [22] = AT(code), [38] = AT(inlined_calls), [40] = AT(inlined_calls)},
            .table = {0x08010000fffffff0 + since_1_20, FUNCTIONS, [PCLNTAB_NAMES] = IN_TABLE(names),
                      IN_TABLE(units), IN_TABLE(files), IN_TABLE(values), IN_TABLE(functions)},
            .files = "main.go",
            /* The runs of heights, files, lines and inlined calls. */
            .values = {0, 2, 10, 48, 40, 47, 14, 0, 2, 64, 0, 20, 9, 2, 55, 0, 0, 8, 2, 30, 1, 26},
        };
        add_functions(&program, since_1_20);
        seed_add(NULL, 0, &program, sizeof(program));
    }
}
