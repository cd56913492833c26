/* The locked directory, and what is done to the files in it. */
#pragma once

#include <dirent.h>
#include <sys/stat.h>

#include "store/file_names.h"

struct directory {
    char *path;
    DIR *stream; /* one thread at a time lists it */
    int fd;
    gid_t group; /* -1 if there is no group profd */
};

/* Creates it if it is missing. */
struct directory *directory_open(const char *path, GError **error);
void directory_close(struct directory *directory);

/* Says, from errno, that an action such as "write" failed on a file. Returns false. */
bool directory_fail(const struct directory *directory, const char *action, struct file_name name,
                    GError **error);

/* A descriptor, or -1 and errno. The first makes a new file, for reading and writing. */
int directory_create(const struct directory *directory, struct file_name name);
int directory_open_file(const struct directory *directory, struct file_name name, int access);

bool directory_has(const struct directory *directory, struct file_name name);
/* Never replaces a file. */
bool directory_rename(const struct directory *directory, struct file_name from, struct file_name to,
                      GError **error);
/* A file that is gone already is no failure. */
bool directory_remove(const struct directory *directory, struct file_name name, GError **error);

/* Makes its names last through a power cut, or sets errno. */
bool directory_sync(const struct directory *directory);

/* In bytes. A filesystem with no size, as ramfs, counts as a huge and empty one. */
struct disk_space {
    uint64_t size, free;
    uint64_t reserve; /* what profd leaves free */
};

struct disk_space directory_space(const struct directory *directory);
/* Whether so many more bytes leave the reserve. If not, errno says that the disk is full. */
bool directory_has_room(const struct directory *directory, uint64_t bytes);

bool directory_has_window(const struct directory *directory, struct window_name window);

/* What a file takes of the disk, or its length if that is more. */
static inline uint64_t file_bytes(const struct stat *file)
{
    return MAX(file->st_size, file->st_blocks * S_BLKSIZE);
}
