/* The fields that records are made of. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "recording/model.h"

enum {
    VARINT_BITS = 7,
    VARINT_MORE = 0x80,
    VARINT_MOST_BYTES = 10,
};

/* Returns the end of out, with room for so many bytes. end_bytes() takes where they stop. */
static inline uint8_t *begin_bytes(GString *out, size_t most)
{
    size_t size = out->len;
    if (G_UNLIKELY(size + most >= out->allocated_len))
        g_string_set_size(out, size + most);
    return (uint8_t *)out->str + size;
}

static inline void end_bytes(GString *out, const uint8_t *end)
{
    out->len = end - (const uint8_t *)out->str;
}

static inline uint8_t *encode_number(uint8_t *at, uint64_t value)
{
    for (; value >= VARINT_MORE; value >>= VARINT_BITS)
        *at++ = value | VARINT_MORE;
    *at++ = value;
    return at;
}

static inline void put_number(GString *out, uint64_t value)
{
    end_bytes(out, encode_number(begin_bytes(out, VARINT_MOST_BYTES), value));
}

/* Takes a difference as unsigned arithmetic leaves it. */
static inline void put_signed(GString *out, uint64_t value)
{
    put_number(out, value << 1 ^ -(value >> 63));
}

static inline void put_string(GString *out, const char *text)
{
    size_t size = text ? strlen(text) : 0;
    size = MIN(size, REC_STRING_MAX);
    put_number(out, text ? size + 1 : 0);
    g_string_append_len(out, text, (gssize)size);
}

static inline void put_record(GString *out, const void *fields, size_t size)
{
    put_number(out, size);
    g_string_append_len(out, fields, (gssize)size);
}

/* A field that is cut off or out of range reads as 0 and sets bad, so one check serves a record. */
struct cursor {
    const uint8_t *at, *end;
    bool bad;
};

static inline uint64_t within(struct cursor *in, uint64_t value, uint64_t least, uint64_t most)
{
    if (value >= least && value <= most)
        return value;
    in->bad = true;
    return 0;
}

static inline uint64_t get_number(struct cursor *in)
{
    if (G_LIKELY(in->at < in->end && *in->at < VARINT_MORE))
        return *in->at++;
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && in->at < in->end; shift += VARINT_BITS) {
        uint64_t byte = *in->at++;
        value |= (byte & (VARINT_MORE - 1)) << shift;
        if (byte < VARINT_MORE)
            return value;
    }
    in->bad = true;
    return 0;
}

static inline uint64_t get_signed(struct cursor *in)
{
    uint64_t value = get_number(in);
    return value >> 1 ^ -(value & 1);
}

static inline uint32_t get_within(struct cursor *in, uint32_t least, uint32_t most)
{
    return (uint32_t)within(in, get_number(in), least, most);
}

static inline uint32_t get_u32(struct cursor *in)
{
    return get_within(in, 0, UINT32_MAX);
}

static inline uint32_t get_cpu(struct cursor *in)
{
    return get_within(in, 0, REC_CPUS_MAX - 1);
}

static inline uint64_t get_ns(struct cursor *in)
{
    return within(in, get_number(in), 0, REC_NS_MAX);
}

/* The length of a list whose every item takes at least a byte. */
static inline uint32_t get_count(struct cursor *in, uint32_t most)
{
    uint32_t count = get_within(in, 0, most);
    return (uint32_t)within(in, count, 0, in->end - in->at);
}

static inline const char *get_string(struct cursor *in, GStringChunk *strings)
{
    uint32_t stored = get_within(in, 0, REC_STRING_MAX + 1);
    if (!within(in, stored, 0, in->end - in->at + 1))
        return NULL;
    const char *text = (const char *)in->at;
    in->at += stored - 1;
    return g_string_chunk_insert_len(strings, text, stored - 1);
}

/* The next record's fields. Those that the caller leaves unread are a later release's. */
static inline struct cursor get_record(struct cursor *in)
{
    uint32_t size = get_count(in, UINT32_MAX);
    in->at += size;
    return (struct cursor){in->at - size, in->at, in->bad};
}

static inline bool has_more(const struct cursor *in)
{
    return !in->bad && in->at < in->end;
}
