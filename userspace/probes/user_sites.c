/* Functions and USDT probes in a program or library that root has named. */
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>

#include "base/array.h"
#include "base/error.h"
#include "base/fd.h"
#include "probes/sites.h"
#include "process/mapping.h"
#include "process/procfs.h"

enum {
    NOTE_USDT = 3
};

/* "c" is libc.so.6, and so are "libc" and the whole name. */
static bool is_named(const char *path, const char *name)
{
    g_autofree char *base = g_path_get_basename(path);
    g_autofree char *bare = g_strconcat("lib", name, ".so", NULL);
    return strcmp(base, name) == 0 || g_str_has_prefix(base, bare) ||
           g_str_has_prefix(base, bare + strlen("lib"));
}

static char *find_in_process(uint32_t pid, const char *name)
{
    uint64_t stack_start;
    g_autoptr(mappings_t) mappings = procfs_read_mappings((pid_t)pid, &stack_start);
    if (!mappings)
        return NULL;
    array_each (struct mapping, mapping, mappings)
        if (mapping->kind == MAPPING_FILE &&
            (strcmp(mapping->path, name) == 0 || is_named(mapping->path, name)))
            return g_strdup_printf("/proc/%u/map_files/%" G_GINT64_MODIFIER "x-%" G_GINT64_MODIFIER
                                   "x",
                                   pid, mapping->start, mapping->end);
    return NULL;
}

/* The cache lists this machine's own kind of library first. */
static char *find_in_linker_cache(const char *name)
{
    g_autofree char *listing = NULL;
    g_spawn_sync(NULL, (char *[]){"/sbin/ldconfig", "-p", NULL}, NULL, G_SPAWN_DEFAULT, NULL, NULL,
                 &listing, NULL, NULL, NULL);
    g_auto(GStrv) lines = g_strsplit(listing ? listing : "", "\n", -1);
    for (char **line = lines; *line; line++) {
        const char *path = strstr(*line, "=> ");
        if (path && is_named(path, name))
            return g_strdup(path + strlen("=> "));
    }
    return NULL;
}

static char *find_file(const char *name, uint32_t pid)
{
    char *path = pid ? find_in_process(pid, name) : NULL;
    if (!path && strchr(name, '/'))
        path = g_canonicalize_filename(name, NULL);
    if (!path)
        path = find_in_linker_cache(name);
    return path ? path : g_find_program_in_path(name);
}

/* 0 if the file does not hold that address. */
static uint64_t file_offset(Elf *elf, uint64_t address)
{
    GElf_Phdr segment;
    for (int i = 0; address && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
            return address - segment.p_vaddr + segment.p_offset;
    return 0;
}

static void offer_functions(struct probe *probe, Elf *elf, Elf_Data *symbols, size_t names)
{
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
        const char *name = elf_strptr(elf, names, symbol.st_name);
        uint64_t offset = file_offset(elf, symbol.st_value);
        if (name && offset && GELF_ST_TYPE(symbol.st_info) == STT_FUNC &&
            symbol.st_shndx != SHN_UNDEF)
            probe_offer_site(probe, name, offset, 0);
    }
}

/* A note has the addresses of the probe, a base and the semaphore; then provider and name. */
static void offer_usdt_probes(struct probe *probe, Elf *elf, Elf_Data *notes)
{
    GElf_Nhdr note;
    uint64_t addresses[3];
    size_t owner_at;
    size_t at;
    for (size_t next = 0; (next = gelf_getnote(notes, next, &note, &owner_at, &at));) {
        const char *bytes = notes->d_buf;
        if (note.n_type != NOTE_USDT || note.n_namesz != sizeof("stapsdt") ||
            memcmp(bytes + owner_at, "stapsdt", note.n_namesz) != 0 ||
            note.n_descsz <= sizeof(addresses))
            continue;
        memcpy(addresses, bytes + at, sizeof(addresses));
        size_t size = note.n_descsz - sizeof(addresses);
        g_autofree char *provider =
            memcpy(g_malloc0(size + 2), bytes + at + sizeof(addresses), size);
        uint64_t offset = file_offset(elf, addresses[0]);
        if (offset && (!probe->provider || strcmp(probe->provider, provider) == 0))
            probe_offer_site(probe, provider + strlen(provider) + 1, offset,
                             file_offset(elf, addresses[2]));
    }
}

bool find_user_sites(struct probe *probe, uint32_t pid, GError **error)
{
    probe->file = find_file(probe->scope, pid);
    if (!probe->file)
        return fail(error, ENOENT, "there is no library or program '%s'; give its path",
                    probe->scope);
    auto_fd int fd = open(probe->file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return fail(error, errno, "cannot open %s: %s", probe->file, g_strerror(errno));
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    bool usable = gelf_getclass(elf) == ELFCLASS64;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; usable && (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header))
            continue;
        if (probe->kind == PROBE_USDT && header.sh_type == SHT_NOTE)
            offer_usdt_probes(probe, elf, elf_getdata(section, NULL));
        if (probe->kind == PROBE_USER &&
            (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
            offer_functions(probe, elf, elf_getdata(section, NULL), header.sh_link);
    }
    elf_end(elf);
    return usable || fail(error, ENOEXEC, "%s is not a 64-bit ELF file", probe->file);
}
