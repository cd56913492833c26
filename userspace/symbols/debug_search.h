/* Where separate debug files may be. Whether one fits is for the sandboxed child to say. */
#pragma once

#include "base/errand.h"
#include "symbols/elf_protocol.h"

/* Borrows fd. Returns true to end the search. */
typedef bool debug_candidate_fn(void *context, int fd, const char *path);

struct debug_search {
    int root_fd; /* searched after profd's own root, unless it is -1 */
    debug_candidate_fn *offer;
    void *context;
    struct errands *errands;
};

/* Both offer regular files for the file at path that description belongs to. */
void debug_search_file(const struct debug_search *search, const char *path,
                       const struct elf_description *description);
void debug_search_alt(const struct debug_search *search, const char *path,
                      const struct elf_description *description);

char *build_id_text(const struct elf_build_id *id);
