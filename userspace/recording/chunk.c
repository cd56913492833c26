#include "recording/chunk.h"

#include <endian.h>
#include <errno.h>
#include <libdeflate.h>
#include <stddef.h>
#include <unistd.h>

#include "base/error.h"

#define FILE_MAGIC "\x89PROFD\r\n"
#define CHUNK_MAGIC "\xc7\x9d"

enum {
    ENCODING_PLAIN,
    ENCODING_ZLIB,
};

enum {
    /* Setting the compressor up costs more than all the rest of a small flush. */
    WORTH_COMPRESSING = 512,
    FASTEST_LEVEL = 1,
    SEARCH_BYTES = 4096,
};

/* Both are little-endian, and end in a checksum of their other bytes. */
struct preamble {
    char magic[sizeof(FILE_MAGIC) - 1];
    uint64_t length, last_mark;
    uint32_t version, checksum;
};

struct chunk_header {
    char magic[sizeof(CHUNK_MAGIC) - 1];
    uint8_t type, encoding;
    uint32_t stored_size, size, payload_checksum, checksum;
};

_Static_assert(sizeof(struct preamble) == PREAMBLE_BYTES, "part of the format");
_Static_assert(sizeof(struct chunk_header) == CHUNK_HEADER_BYTES, "part of the format");

static uint32_t checksum(const void *bytes, size_t size)
{
    return htole32(libdeflate_crc32(0, bytes, size));
}

void preamble_append(GString *out, struct seal seal)
{
    struct preamble preamble = {.length = htole64(seal.length),
                                .last_mark = htole64(seal.last_mark),
                                .version = htole32(FORMAT_VERSION)};
    memcpy(preamble.magic, FILE_MAGIC, sizeof(preamble.magic));
    preamble.checksum = checksum(&preamble, offsetof(struct preamble, checksum));
    g_string_append_len(out, (const char *)&preamble, sizeof(preamble));
}

static bool preamble_is_intact(const struct preamble *preamble)
{
    return preamble->checksum == checksum(preamble, offsetof(struct preamble, checksum));
}

bool preamble_read(int fd, const char *name, struct seal *seal, GError **error)
{
    struct preamble preamble = {0};
    ssize_t size = pread(fd, &preamble, sizeof(preamble), 0);
    if (!preamble_is_intact(&preamble)) /* the read may have met the writing of the seal */
        size = pread(fd, &preamble, sizeof(preamble), 0);

    if (size < 0)
        return fail(error, errno, "cannot read %s: %s", name, g_strerror(errno));
    if (size == 0)
        return fail(error, EBADMSG, "%s is empty, not a profd recording", name);
    if (memcmp(preamble.magic, FILE_MAGIC, MIN((size_t)size, sizeof(preamble.magic))) != 0)
        return fail(error, EBADMSG, "%s is not a profd recording; give a NAME.rec file", name);
    if (size < PREAMBLE_BYTES)
        return fail(error, EBADMSG, "%s is truncated: it has only %zd bytes", name, size);
    if (!preamble_is_intact(&preamble) || !preamble.version)
        return fail(error, EBADMSG, "%s is corrupt: its preamble is damaged", name);
    if (le32toh(preamble.version) > FORMAT_VERSION)
        return fail(error, ENOTSUP,
                    "%s is a newer recording, of format %u, and this release reads up to %d; "
                    "upgrade profd",
                    name, le32toh(preamble.version), FORMAT_VERSION);
    *seal = (struct seal){le64toh(preamble.length), le64toh(preamble.last_mark)};
    return true;
}

/* Returns the size, or 0. */
static size_t deflate_unless_larger(const GString *payload, void *stored)
{
    struct libdeflate_compressor *deflater = libdeflate_alloc_compressor(FASTEST_LEVEL);
    size_t size = deflater ? libdeflate_zlib_compress(deflater, payload->str, payload->len, stored,
                                                      payload->len)
                           : 0;
    libdeflate_free_compressor(deflater);
    return size;
}

void chunk_append(GString *out, enum chunk_type type, const GString *payload)
{
    struct chunk_header header = {.type = type, .size = htole32(payload->len)};
    size_t start = out->len;
    g_string_set_size(out, start + sizeof(header) + payload->len);
    char *stored = out->str + start + sizeof(header);

    size_t size = payload->len >= WORTH_COMPRESSING ? deflate_unless_larger(payload, stored) : 0;
    if (size) {
        header.encoding = ENCODING_ZLIB;
    } else {
        size = payload->len;
        memcpy(stored, payload->str, size);
    }
    memcpy(header.magic, CHUNK_MAGIC, sizeof(header.magic));
    header.stored_size = htole32(size);
    header.payload_checksum = checksum(stored, size);
    header.checksum = checksum(&header, offsetof(struct chunk_header, checksum));
    memcpy(out->str + start, &header, sizeof(header));
    g_string_truncate(out, start + sizeof(header) + size);
}

static bool header_is_intact(const struct chunk_header *header)
{
    return memcmp(header->magic, CHUNK_MAGIC, sizeof(header->magic)) == 0 &&
           header->checksum == checksum(header, offsetof(struct chunk_header, checksum)) &&
           le32toh(header->stored_size) <= CHUNK_BYTES_MAX &&
           le32toh(header->size) <= CHUNK_BYTES_MAX;
}

enum chunk_state chunk_at(int fd, uint64_t offset, uint64_t limit, struct chunk *chunk)
{
    struct chunk_header header;
    if (offset > limit || limit - offset < sizeof(header))
        return CHUNK_CUT_OFF;
    ssize_t size = pread(fd, &header, sizeof(header), (off_t)offset);
    if (size >= 0 && size < CHUNK_HEADER_BYTES)
        return CHUNK_CUT_OFF;
    if (size < 0 || !header_is_intact(&header))
        return CHUNK_CORRUPT;
    *chunk = (struct chunk){.offset = offset,
                            .end = offset + sizeof(header) + le32toh(header.stored_size),
                            .type = header.type,
                            .encoding = header.encoding,
                            .size = le32toh(header.size),
                            .checksum = header.payload_checksum};
    return chunk->end <= limit ? CHUNK_WHOLE : CHUNK_CUT_OFF;
}

uint64_t chunk_search(int fd, uint64_t offset, uint64_t limit)
{
    struct chunk_header header;
    char block[SEARCH_BYTES + sizeof(header) - 1];
    for (offset++; offset < limit; offset += SEARCH_BYTES) {
        ssize_t size = pread(fd, block, MIN(sizeof(block), limit - offset), (off_t)offset);
        for (ssize_t at = 0; at + CHUNK_HEADER_BYTES <= size; at++) {
            memcpy(&header, block + at, sizeof(header));
            if (header_is_intact(&header))
                return offset + at;
        }
    }
    return limit;
}

/* Most of a long query's time goes here, and libdeflate needs less than half of zlib's. */
static bool inflate_exactly(const void *stored, size_t stored_size, void *payload, size_t size)
{
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool good = inflater && libdeflate_zlib_decompress(inflater, stored, stored_size, payload, size,
                                                       NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return good;
}

struct cursor chunk_load(int fd, const struct chunk *chunk, GByteArray *buffer)
{
    uint64_t start = chunk->offset + CHUNK_HEADER_BYTES;
    size_t stored_size = chunk->end - start;
    uint8_t *stored = g_byte_array_set_size(buffer, stored_size + chunk->size + 1)->data;
    const struct cursor corrupt = {stored, stored, true};
    if (pread(fd, stored, stored_size, (off_t)start) != (ssize_t)stored_size ||
        checksum(stored, stored_size) != chunk->checksum)
        return corrupt;
    if (chunk->encoding == ENCODING_PLAIN)
        return (struct cursor){stored, stored + stored_size, stored_size != chunk->size};

    uint8_t *payload = stored + stored_size;
    if (chunk->encoding != ENCODING_ZLIB ||
        !inflate_exactly(stored, stored_size, payload, chunk->size))
        return corrupt;
    return (struct cursor){payload, payload + chunk->size, false};
}

bool write_at(int fd, const GString *bytes, uint64_t offset)
{
    for (size_t done = 0; done < bytes->len;) {
        ssize_t size = TEMP_FAILURE_RETRY(
            pwrite(fd, bytes->str + done, bytes->len - done, (off_t)(offset + done)));
        if (size < 0)
            return false;
        done += size;
    }
    return true;
}
