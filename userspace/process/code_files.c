#include "process/code_files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "frame.h"
#include "process/mapped_file.h"

#define LINGER_NS (2 * NS_PER_S)
/* Such a file pins nothing, and the next compiler of a build finds the last one's rules there. */
#define INSTALLED_LINGER_NS (60 * NS_PER_S)
#define ANY_CHANGE INT64_MAX

struct code_files {
    struct elf_reader *reader;
    struct errands *errands;
    GHashTable *by_identity; /* owns the files */
    GHashTable *by_number;
    uint32_t last_number;
    uint64_t usr_device, usr_mount;
    uint64_t failures;
    bool await_descriptors;
};

static unsigned identity_hash(const void *key)
{
    const struct file_identity *identity = key;
    return (unsigned)hash_word(identity->device, identity->inode);
}

static gboolean identity_equal(const void *left, const void *right)
{
    const struct file_identity *a = left, *b = right;
    return a->device == b->device && a->inode == b->inode &&
           (a->changed_ns == b->changed_ns || MAX(a->changed_ns, b->changed_ns) == ANY_CHANGE);
}

static struct file_identity identity_of(const struct stat *status)
{
    return (struct file_identity){status->st_dev, status->st_ino,
                                  status->st_ctim.tv_sec * NS_PER_S + status->st_ctim.tv_nsec};
}

static void file_free(void *data)
{
    struct code_file *file = data;
    if (file->elf)
        elf_file_close(file->elf);
    g_ref_string_release(file->path);
    g_free(file->problem);
    g_free(file);
}

struct code_files *code_files_new(struct elf_reader *reader, struct errands *errands)
{
    struct code_files *files = g_new0(struct code_files, 1);
    files->reader = reader;
    files->errands = errands;
    files->by_identity = g_hash_table_new_full(identity_hash, identity_equal, NULL, file_free);
    files->by_number = g_hash_table_new(NULL, NULL);
    struct stat usr;
    files->usr_device = stat("/usr", &usr) == 0 ? usr.st_dev : 0;
    /* The host's own, which profd's unit hides from it. Any other may be waiting to be unmounted.
     */
    struct statx mounted;
    if (statx(AT_FDCWD, "/proc/1/root/usr", 0, STATX_MNT_ID, &mounted) == 0)
        files->usr_mount = mounted.stx_mnt_id;
    return files;
}

void code_files_free(struct code_files *files)
{
    if (!files)
        return;
    g_hash_table_unref(files->by_number);
    g_hash_table_unref(files->by_identity);
    g_free(files);
}

struct errands *code_files_errands(const struct code_files *files)
{
    return files->errands;
}

struct code_file *code_files_find(const struct code_files *files, uint32_t number)
{
    return g_hash_table_lookup(files->by_number, GUINT_TO_POINTER(number));
}

void code_files_blame(struct code_files *files, struct code_file *file, const GError *error)
{
    if (file->problem)
        return;
    file->problem = g_strdup(error->message);
    files->failures++;
}

uint64_t code_files_failures(const struct code_files *files)
{
    return files->failures;
}

bool code_files_await_descriptors(struct code_files *files)
{
    bool await = files->await_descriptors;
    files->await_descriptors = false;
    return await;
}

static struct code_file *add_file(struct code_files *files, const struct file_identity *identity,
                                  char *path)
{
    do
        files->last_number = files->last_number % (FRAME_FILE_LIMIT - 1) + 1;
    while (code_files_find(files, files->last_number));
    struct code_file *file = g_new(struct code_file, 1);
    *file = (struct code_file){
        .number = files->last_number,
        .identity = *identity,
        .path = g_ref_string_acquire(path),
    };
    g_hash_table_insert(files->by_identity, &file->identity, file);
    g_hash_table_insert(files->by_number, GUINT_TO_POINTER(file->number), file);
    return file;
}

/*
 * Some JIT compilers map their code twice from shared memory, to write it and to run it. .NET maps
 * precompiled methods from its assemblies.
 */
static bool holds_generated_code(const struct mapping *mapping, int fd, bool is_elf)
{
    if (g_str_has_suffix(mapping->path, ".dll"))
        return !is_elf;
    if (fd < 0)
        return strcmp(mapping->path, "/memfd:doublemapper") == 0;
    return g_str_has_prefix(mapping->path, "/memfd:") && !is_elf;
}

static bool fits_in_frames(const struct mapping *mapping)
{
    return mapping->offset + (mapping->end - mapping->start) <= UINT64_C(1) << FRAME_OFFSET_BITS;
}

static struct code_file *find_vdso(struct code_files *files, const struct mapping *mapping)
{
    const struct file_identity none = {0};
    struct code_file *file = g_hash_table_lookup(files->by_identity, &none);
    if (file)
        return file;
    g_autoptr(GError) error = NULL;
    file = add_file(files, &none, mapping->path);
    int fd = mapped_file_open_vdso(&error);
    if (fd < 0 || !(file->elf = elf_file_open(files->reader, fd, -1, file->path, &error)))
        code_files_blame(files, file, error);
    return file;
}

static struct code_file *find_file(struct code_files *files, const struct mapping *mapping,
                                   uint32_t tid, int root_fd)
{
    g_autoptr(GError) error = NULL;
    struct mapped_file_facts facts = {0};
    int fd = -1;
    if (mapping->kind == MAPPING_VDSO)
        fail(&error, ENOTSUP, "the vDSO of a 32-bit process is not read");
    else
        fd = mapped_file_open(files->errands, mapping, tid, root_fd, &facts, &error);
    if (holds_generated_code(mapping, fd, facts.is_elf) || !fits_in_frames(mapping)) {
        errands_close(files->errands, &fd);
        return NULL;
    }

    /* A file that cannot be had is known by its interned path, where a time would be. */
    struct file_identity identity = {mapping->device, mapping->inode, -(intptr_t)mapping->path};
    if (fd >= 0)
        identity = identity_of(&facts.status);
    struct code_file *file = g_hash_table_lookup(files->by_identity, &identity);
    bool lacks_descriptor = fd < 0 && error->code == EMFILE;
    files->await_descriptors |= lacks_descriptor;
    if (file) {
        errands_close(files->errands, &fd);
        return file;
    }
    file = add_file(files, &identity, mapping->path);
    file->lacks_descriptor = lacks_descriptor;
    if (fd >= 0)
        file->elf = elf_file_open(files->reader, g_steal_fd(&fd), root_fd, file->path, &error);
    if (!file->elf)
        code_files_blame(files, file, error);
    return file;
}

void code_files_bind(struct code_files *files, struct mapping *mapping, uint32_t tid, int root_fd)
{
    bool own_vdso = mapping->kind == MAPPING_VDSO && mapping->start > UINT32_MAX;
    mapping->file = own_vdso ? find_vdso(files, mapping) : find_file(files, mapping, tid, root_fd);
    if (mapping->file)
        code_file_ref(mapping->file);
    else
        mapping->kind = MAPPING_GENERATED;
}

/*
 * While a file on a local disk is open, its inode cannot pass to another. A server, as of NFS or
 * FUSE, can give its number away, and the cached status would not show it.
 */
bool code_files_bind_known(struct code_files *files, struct mapping *mapping)
{
    if (!major(mapping->device))
        return false;
    struct file_identity identity = {mapping->device, mapping->inode, ANY_CHANGE};
    struct code_file *file = g_hash_table_lookup(files->by_identity, &identity);
    struct stat status;
    if (mapping->kind != MAPPING_FILE || !file || !file->elf || !fits_in_frames(mapping) ||
        !elf_file_status(file->elf, &status) || mapped_file_has_changed(&status, mapping) ||
        identity_of(&status).changed_ns != file->identity.changed_ns)
        return false;
    code_file_ref(mapping->file = file);
    return true;
}

bool code_files_is_installed(const struct code_files *files, uint64_t device, const char *path)
{
    return device == files->usr_device && g_str_has_prefix(path, "/usr/");
}

static bool lingers(const struct code_files *files, const struct code_file *file, uint64_t now_ns,
                    bool has_room)
{
    return now_ns < file->unused_since_ns + LINGER_NS ||
           (has_room && now_ns < file->unused_since_ns + INSTALLED_LINGER_NS && file->elf &&
            code_files_is_installed(files, file->identity.device, file->path) &&
            elf_file_is_linked_on(file->elf, files->usr_mount));
}

void code_files_expire(struct code_files *files, uint64_t now_ns, bool has_room)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, files->by_identity);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        struct code_file *file = value;
        if (file->references)
            continue;
        /* By the clock, since samples that the kernel has taken until now may still name it. */
        if (!file->unused_since_ns)
            file->unused_since_ns = clock_ns(CLOCK_MONOTONIC);
        if (!lingers(files, file, now_ns, has_room)) {
            g_hash_table_remove(files->by_number, GUINT_TO_POINTER(file->number));
            g_hash_table_iter_remove(&each);
        }
    }
}
