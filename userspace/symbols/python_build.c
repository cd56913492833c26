#include "symbols/python_build.h"

#include <glib.h>

#include "base/elf_image.h"
#include "python_layout.h"

enum {
    /* Around the size of a PyTypeObject, so that few names in other files are looked at. */
    LEAST_TYPE_BYTES = 384,
    MOST_TYPE_BYTES = 512,
    VERSION_3_13 = 0x030d0000, /* from which on tracing references leaves objects as they are */
    RELEASE_CANDIDATE = 0xc0,  /* from which on the structures are fixed */
};

struct symbols {
    Elf *elf;
    Elf_Data *data;
    size_t names;
};

static bool find(const struct symbols *symbols, const char *wanted, uint64_t least_bytes,
                 uint64_t most_bytes, GElf_Sym *symbol)
{
    for (int i = 0; gelf_getsym(symbols->data, i, symbol); i++)
        if (symbol->st_shndx != SHN_UNDEF && symbol->st_size >= least_bytes &&
            symbol->st_size <= most_bytes &&
            g_strcmp0(elf_strptr(symbols->elf, symbols->names, symbol->st_name), wanted) == 0)
            return true;
    return false;
}

static bool defines(const struct symbols *symbols, const char *name)
{
    return find(symbols, name, 0, UINT64_MAX, &(GElf_Sym){0});
}

static struct python_build find_in_table(Elf *elf, const char *table)
{
    GElf_Shdr header;
    GElf_Sym symbol;
    Elf_Scn *section = elf_image_section(elf, table, &header);
    if (!section)
        return (struct python_build){0};
    struct symbols symbols = {elf, elf_getdata(section, NULL), header.sh_link};
    /* A program that links to the interpreter can have copies of its data, but not of its code. */
    if (!find(&symbols, "PyCode_Type", LEAST_TYPE_BYTES, MOST_TYPE_BYTES, &symbol) ||
        !defines(&symbols, "PyEval_EvalCode"))
        return (struct python_build){0};

    struct python_build build = {.variant = PYTHON_ORDINARY};
    if (find(&symbols, "Py_Version", sizeof(uint64_t), sizeof(uint64_t), &symbol))
        build.version = bytes_number(elf_image_at(elf, symbol.st_value), 0, sizeof(uint32_t));
    bool traces_references =
        build.version < VERSION_3_13 && defines(&symbols, "_Py_ForgetReference");
    if (defines(&symbols, "_Py_DecRefShared"))
        build.variant = PYTHON_FREE_THREADED;
    else if (defines(&symbols, "_Py_NegativeRefcount") || traces_references)
        build.variant = PYTHON_DEBUG;
    return build;
}

struct python_build python_build_find(Elf *elf)
{
    struct python_build build = find_in_table(elf, ".dynsym");
    if (!build.variant && elf_image_section(elf, ".PyRuntime", &(GElf_Shdr){0}))
        build = find_in_table(elf, ".symtab");
    return build;
}

static unsigned version_part(struct python_build build, int from_right)
{
    return build.version >> from_right * 8 & 0xff;
}

unsigned python_build_minor(struct python_build build)
{
    unsigned minor = version_part(build, 2);
    bool known = build.variant == PYTHON_ORDINARY && version_part(build, 3) == 3 &&
                 minor >= PYTHON_FIRST_MINOR && minor <= PYTHON_LAST_MINOR &&
                 version_part(build, 0) >= RELEASE_CANDIDATE;
    return known ? minor : 0;
}

char *python_build_remark(struct python_build build)
{
    if (!build.variant || python_build_minor(build))
        return NULL;
    const char *kind = version_part(build, 0) < RELEASE_CANDIDATE ? "a pre-release of " : "";
    if (build.variant != PYTHON_ORDINARY)
        kind = build.variant == PYTHON_DEBUG ? "a debug build of " : "a free-threaded build of ";
    g_autofree char *which = build.version
                                 ? g_strdup_printf("%sPython %u.%u", kind, version_part(build, 3),
                                                   version_part(build, 2))
                                 : g_strdup("Python 3.10 or older");
    return g_strdup_printf("Python functions are not shown: this is %s, and profd reads ordinary "
                           "builds of CPython 3.%d to 3.%d",
                           which, PYTHON_FIRST_MINOR, PYTHON_LAST_MINOR);
}
