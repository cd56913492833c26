#include "jit/jvm_flag.h"

#include <glib.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    CHUNK_BYTES = 64 * 1024,
    SEGMENTS_MAX = 8,
    SEGMENT_MAX_BYTES = 32 * 1024 * 1024,
    MENTIONS_MAX = 8,
};

struct segment {
    uint64_t start, end;
    bool writable;
};

struct library {
    int memory_fd;
    struct segment segments[SEGMENTS_MAX];
    size_t count;
};

static void list_segments(pid_t pid, struct library *library)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", pid);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return;
    g_autofree char *line = NULL;
    size_t room = 0;
    while (library->count < SEGMENTS_MAX && getline(&line, &room, maps) > 0) {
        char *next = line;
        uint64_t start = strtoull(next, &next, 16);
        uint64_t end = strtoull(next + 1, &next, 16);
        if (strstr(next, "/libjvm.so") && next[1] == 'r' && end - start <= SEGMENT_MAX_BYTES)
            library->segments[library->count++] = (struct segment){start, end, next[2] == 'w'};
    }
    (void)fclose(maps);
}

/* The address of the first such bytes from start to end, or 0. */
static uint64_t search(int memory_fd, uint64_t start, uint64_t end, const void *bytes, size_t size)
{
    char chunk[CHUNK_BYTES];
    for (; start + size <= end; start += sizeof(chunk) - size + 1) {
        ssize_t length = pread(memory_fd, chunk, MIN(sizeof(chunk), end - start), (off_t)start);
        if (length <= 0)
            return 0;
        const char *found = memmem(chunk, length, bytes, size);
        if (found)
            return start + (found - chunk);
    }
    return 0;
}

/* An entry has pointers to {value, name} from JDK 16 on, and to {type, name, value} before. */
static bool read_entry(int memory_fd, uint64_t name_field, uint8_t *value)
{
    uint64_t fields[3];
    char type[sizeof("bool")] = "";
    if (pread(memory_fd, fields, sizeof(fields), (off_t)(name_field - sizeof(*fields))) !=
            sizeof(fields) ||
        pread(memory_fd, type, sizeof(type), (off_t)fields[0]) < 1)
        return false;
    uint64_t address = memcmp(type, "bool", sizeof(type)) == 0 ? fields[2] : fields[0];
    return pread(memory_fd, value, 1, (off_t)address) == 1 && *value <= 1;
}

static bool read_flag_named_at(const struct library *library, uint64_t name, uint8_t *value)
{
    for (size_t i = 0; i < library->count; i++) {
        const struct segment *data = &library->segments[i];
        uint64_t field =
            data->writable ? search(library->memory_fd, data->start, data->end, &name, sizeof(name))
                           : 0;
        if (field && read_entry(library->memory_fd, field, value))
            return true;
    }
    return false;
}

bool jvm_flag_is_on(pid_t pid, int memory_fd, const char *name)
{
    struct library library = {.memory_fd = memory_fd};
    list_segments(pid, &library);
    /* From the end, since constants lie after the much larger code. */
    for (size_t i = library.count, mentions = 0; i--;) {
        const struct segment *segment = &library.segments[i];
        for (uint64_t at = segment->start; !segment->writable && mentions < MENTIONS_MAX; at++) {
            uint8_t value = 0;
            if (!(at = search(memory_fd, at, segment->end, name, strlen(name) + 1)))
                break;
            if (read_flag_named_at(&library, at, &value))
                return value;
            mentions++;
        }
    }
    return false;
}
