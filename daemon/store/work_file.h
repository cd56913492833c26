/* A window's recording on its way to the disk. Every call may wait for the disk. */
#pragma once

#include "store/directory.h"

struct work_file {
    struct window_name name;
    int fd; /* -1 until it is made */
    uint64_t written, synced;
    uint64_t disk_bytes;
    bool has_synced_name;
};

/*
 * Appends pieces (GBytes), and makes the file first if there is none or a collector took it. After
 * a failure only what was synced counts as written, since the kernel may have dropped the rest.
 */
bool work_file_append(struct work_file *file, const struct directory *directory,
                      const GPtrArray *pieces, bool sync, GError **error);
/* Cuts off what was not synced, and removes a file with nothing else. */
void work_file_roll_back(struct work_file *file, const struct directory *directory);

/* Writes at the descriptor's position, or sets errno. */
bool pieces_write(const GPtrArray *pieces, int fd);
