#include "loose_recording.h"

#include <fcntl.h>

#include "base/fd.h"
#include "recording/chunk.h"

#define NEXT_FILE "\xfe\xf0\x46"
#define NEXT_CHUNK "\xfe\xf0\x43"
#define NEXT_RECORD "\xfe\xf0\x52"

enum {
    EVENTS_KEPT = 24
};

static void add_payload(GString *loose, uint32_t type, struct cursor in)
{
    const uint8_t *start = in.at;
    bool has_events = type >= CHUNK_SAMPLES && type < CHUNK_SUMMARIES;
    if (type < CHUNK_STRINGS)
        in.at = in.end;
    else if (!has_events)
        get_number(&in);
    if (type >= CHUNK_SUMMARIES)
        get_number(&in);
    g_string_append_len(loose, (const char *)start, in.at - start);
    for (int count = 0; has_more(&in) && (!has_events || count < EVENTS_KEPT); count++) {
        struct cursor record = get_record(&in);
        g_string_append(loose, NEXT_RECORD);
        g_string_append_len(loose, (const char *)record.at, record.end - record.at);
    }
}

void loose_recording_add(GString *loose, const char *path)
{
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    g_assert_cmpint(fd, >=, 0);
    g_autoptr(GByteArray) buffer = g_byte_array_new();
    g_string_append(loose, loose->len ? NEXT_FILE : "");
    for (struct chunk chunk = {.end = PREAMBLE_BYTES};
         chunk_at(fd, chunk.end, UINT64_MAX, &chunk) == CHUNK_WHOLE;) {
        g_string_append(loose, chunk.offset > PREAMBLE_BYTES ? NEXT_CHUNK : "");
        g_string_append_c(loose, (char)chunk.type);
        add_payload(loose, chunk.type, chunk_load(fd, &chunk, buffer));
    }
}

/* Not memmem(), whose interceptor checks all the rest at each call. */
__attribute__((no_sanitize("coverage", "address", "undefined"))) static struct bytes
take_until(struct bytes *rest, const char separator[3])
{
    struct bytes taken = *rest;
    const uint8_t *wanted = (const uint8_t *)separator;
    for (size_t at = 0; at + 3 <= taken.size; at++)
        if (taken.data[at] == wanted[0] && taken.data[at + 1] == wanted[1] &&
            taken.data[at + 2] == wanted[2])
            taken.size = at;
    *rest = bytes_from(*rest, taken.size + 3);
    return taken;
}

static void append_chunk(GString *file, uint8_t type, struct bytes loose)
{
    struct bytes fields = take_until(&loose, NEXT_RECORD);
    g_autoptr(GString) payload = g_string_new_len((const char *)fields.data, (gssize)fields.size);
    while (loose.size) {
        fields = take_until(&loose, NEXT_RECORD);
        put_record(payload, fields.data, fields.size);
    }
    chunk_append(file, type, payload);
}

static GString *make_file(struct bytes loose, bool sealed)
{
    GString *file = g_string_set_size(g_string_new(NULL), PREAMBLE_BYTES);
    uint64_t last_mark = 0;
    while (loose.size) {
        struct bytes chunk = take_until(&loose, NEXT_CHUNK);
        uint8_t type = bytes_number(chunk, 0, 1);
        last_mark = type == CHUNK_MARK ? file->len : last_mark;
        append_chunk(file, type, bytes_from(chunk, 1));
    }
    g_autoptr(GString) preamble = g_string_new(NULL);
    preamble_append(preamble, sealed ? (struct seal){file->len, last_mark} : (struct seal){0});
    return g_string_overwrite_len(file, 0, preamble->str, PREAMBLE_BYTES);
}

static void free_file(void *file)
{
    g_string_free(file, true);
}

GPtrArray *loose_recording_files(struct bytes loose, bool sealed)
{
    GPtrArray *files = g_ptr_array_new_with_free_func(free_file);
    while (loose.size && files->len < LOOSE_FILES_MAX)
        g_ptr_array_add(files, make_file(take_until(&loose, NEXT_FILE), sealed));
    return files;
}
