#include "process/copied_code.h"

#include <fcntl.h>
#include <string.h>

#include "base/array.h"
#include "base/fd.h"
#include "process/mapped_file.h"

enum {
    PAGE_BYTES = 4096,
    OPENING_BYTES = 256,
    /* Around the size of the builtins, so that little other code is looked for. */
    LEAST_BYTES = 512 * 1024,
    MOST_BYTES = 8 * 1024 * 1024,
};

struct search {
    uint32_t tid;
    uint64_t address, size;
    int file_fd;
    uint64_t offset, end_offset; /* where to look; then where the copy is from */
    bool found;
};

static bool read_all(int fd, char *buffer, size_t size, uint64_t offset)
{
    return pread(fd, buffer, size, (off_t)offset) == (ssize_t)size;
}

/* The builtins start on a page. */
static bool find_opening(struct search *search, int memory_fd)
{
    char copy[OPENING_BYTES], original[OPENING_BYTES];
    if (!read_all(memory_fd, copy, sizeof(copy), search->address))
        return false;
    for (; search->offset + search->size <= search->end_offset; search->offset += PAGE_BYTES)
        if (read_all(search->file_fd, original, sizeof(original), search->offset) &&
            memcmp(copy, original, sizeof(copy)) == 0)
            return true;
    return false;
}

static bool is_whole_copy(const struct search *search, int memory_fd)
{
    char copy[PAGE_BYTES], original[PAGE_BYTES];
    for (uint64_t at = 0; at < search->size; at += PAGE_BYTES) {
        if (!read_all(memory_fd, copy, PAGE_BYTES, search->address + at) ||
            !read_all(search->file_fd, original, PAGE_BYTES, search->offset + at))
            return false;
        size_t length = PAGE_BYTES;
        /* They end within the last page. */
        while (at + PAGE_BYTES == search->size && length && !copy[length - 1])
            length--;
        if (memcmp(copy, original, length) != 0)
            return false;
    }
    return true;
}

static void run_search(void *data)
{
    struct search *search = data;
    g_autofree char *path = g_strdup_printf("/proc/%u/mem", search->tid);
    auto_fd int memory_fd = open(path, O_RDONLY | O_CLOEXEC);
    search->found = find_opening(search, memory_fd) && is_whole_copy(search, memory_fd);
    close_fd(&search->file_fd);
}

static void discard_search(void *data)
{
    g_autofree struct search *search = data;
    close_fd(&search->file_fd);
}

static bool find_source(struct errands *errands, const struct mapping *copy,
                        const struct mapping *source, uint32_t tid, int root_fd, uint64_t *offset)
{
    struct mapped_file_facts facts;
    int fd = mapped_file_open(errands, source, tid, root_fd, &facts, NULL);
    if (fd < 0)
        return false;
    struct search *search = g_new(struct search, 1);
    *search = (struct search){
        .tid = tid,
        .address = copy->start,
        .size = copy->end - copy->start,
        .file_fd = fd,
        .offset = source->offset,
        .end_offset = source->offset + (source->end - source->start),
    };
    if (!errands_run(errands, run_search, search, discard_search))
        return false;
    g_autofree struct search *done = search;
    *offset = done->offset;
    return done->found;
}

bool copied_code_is_possible(const struct process *process, const struct mapping *mapping)
{
    uint64_t size = mapping->end - mapping->start;
    return process->jit.runtime == RUNTIME_NODE && mapping->kind == MAPPING_GENERATED &&
           !mapping->compared && size >= LEAST_BYTES && size <= MOST_BYTES;
}

void copied_code_recognise(struct code_files *files, const struct process *process,
                           struct mapping *mapping, uint32_t tid, int root_fd)
{
    mapping->compared = true;
    array_each (struct mapping, source, process->mappings) {
        uint64_t offset;
        if (source->kind != MAPPING_FILE ||
            source->end - source->start < mapping->end - mapping->start ||
            runtime_of_file(source->path) != RUNTIME_NODE ||
            !find_source(code_files_errands(files), mapping, source, tid, root_fd, &offset))
            continue;
        if (!source->file)
            code_files_bind(files, source, tid, root_fd);
        if (source->file)
            mapping_show_file(mapping, source, offset);
        return;
    }
}
