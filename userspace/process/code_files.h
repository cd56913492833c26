/* The files whose code stacks have met: each is opened once, however many processes map it. */
#pragma once

#include "base/errand.h"
#include "process/mapping.h"
#include "symbols/elf_reader.h"

/* Paths are reused, and build ids can be forged and survive stripping. */
struct file_identity {
    uint64_t device, inode;
    int64_t changed_ns;
};

struct code_file {
    uint32_t number; /* as in frames; not used again */
    uint32_t references;
    uint64_t unused_since_ns;
    struct file_identity identity;
    char *path;
    struct elf_file *elf;  /* NULL if it cannot be read */
    char *problem;         /* why it cannot, or no longer can */
    bool lacks_descriptor; /* and so could be read another time */
};

struct code_files;

struct code_files *code_files_new(struct elf_reader *reader, struct errands *errands);
void code_files_free(struct code_files *files);
struct errands *code_files_errands(const struct code_files *files);

/* Gives a mapping of a file its file; or makes it generated code, if that is what the file holds.
 */
void code_files_bind(struct code_files *files, struct mapping *mapping, uint32_t tid, int root_fd);
/* The same at far less cost, if the file is open already. Returns whether it was. */
bool code_files_bind_known(struct code_files *files, struct mapping *mapping);
/* Whether it is one of this host's installed files, which no container takes away with it. */
bool code_files_is_installed(const struct code_files *files, uint64_t device, const char *path);
struct code_file *code_files_find(const struct code_files *files, uint32_t number);

/* Keeps the first cause of a file's failure. */
void code_files_blame(struct code_files *files, struct code_file *file, const GError *error);
uint64_t code_files_failures(const struct code_files *files);
/* Whether a file has lacked a descriptor since the last call. */
bool code_files_await_descriptors(struct code_files *files);

/* Closes the files that no process has mapped for a few seconds; with room, installed ones later.
 */
void code_files_expire(struct code_files *files, uint64_t now_ns, bool has_room);

static inline void code_file_ref(struct code_file *file)
{
    file->references++;
    file->unused_since_ns = 0;
}

static inline void code_file_unref(struct code_file *file)
{
    file->references--;
}
