/* Writes the bytes of a jitdump. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <string.h>

enum {
    LOAD = 0,
    MOVE = 1,
    DEBUG_INFO = 2,
};

static inline void add_words(GString *bytes, const uint64_t *words, size_t count)
{
    g_string_append_len(bytes, (const char *)words, (gssize)(count * sizeof *words));
}

static inline GString *new_dump(uint64_t flags)
{
    GString *bytes = g_string_new(NULL);
    add_words(bytes, (uint64_t[]){0x14A695444, 40, 0, 0, flags}, 5);
    return bytes;
}

static inline void add_load(GString *bytes, uint64_t ns, uint64_t address, uint64_t size,
                            const char *name)
{
    uint64_t total = 56 + strlen(name) + 1 + size;
    add_words(bytes, (uint64_t[]){total << 32 | LOAD, ns, 0, address, address, size, 0}, 7);
    g_string_append_len(bytes, name, (gssize)strlen(name) + 1);
    g_autofree char *code = g_strnfill(size, 'c');
    g_string_append(bytes, code);
}

static inline void add_move(GString *bytes, uint64_t ns, uint64_t from, uint64_t to, uint64_t size)
{
    add_words(bytes, (uint64_t[]){UINT64_C(64) << 32 | MOVE, ns, 0, to, from, to, size, 0}, 8);
}
