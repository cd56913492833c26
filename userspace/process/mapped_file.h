/* Opens the very file that a process has, or had, mapped: its path may lead elsewhere by now. */
#pragma once

#include <sys/stat.h>

#include "base/errand.h"
#include "process/mapping.h"

struct mapped_file_facts {
    struct stat status;
    bool is_elf;
};

/* root_fd is the process's root, or -1. Returns a descriptor to read from, or -1. */
int mapped_file_open(struct errands *errands, const struct mapping *mapping, uint32_t tid,
                     int root_fd, struct mapped_file_facts *facts, GError **error);

/* The same for the vDSO, which is alike in every 64-bit process. */
int mapped_file_open_vdso(GError **error);

/* Once nobody maps a file, it can be overwritten, or its inode given to another. */
bool mapped_file_has_changed(const struct stat *status, const struct mapping *mapping);
