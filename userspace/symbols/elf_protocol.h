/* What the ELF reader and its child say to each other. The child's replies are not trusted. */
#pragma once

#include <glib.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "symbols/elf_reader.h"

#define ELF_CHILD_NAME "profd-elf"

enum {
    ELF_CHILD_SOCKET = 3,
    ELF_MAX_OFFSETS = 512, /* in one request */
    ELF_MAX_FRAMES = 256,  /* at one offset */
    ELF_MAX_TEXT = 1024,   /* bytes of a function's or a source file's name */
    ELF_MAX_BUILD_ID = 64,
    ELF_MAX_REPLY = 1 << 20,
};

enum elf_operation {
    ELF_OPEN,         /* with a descriptor; gives a description */
    ELF_ATTACH_DEBUG, /* likewise, for a separate debug file */
    ELF_ATTACH_ALT,   /* likewise, for the DWARF that dwz moved to a shared file */
    ELF_RULES,        /* gives the rows of one or more of the offsets' pages, from the first on */
    ELF_NAMES,        /* gives names for one or more of the offsets, from the first on */
    ELF_CLOSE,
};

struct elf_request {
    uint64_t file;
    uint64_t loan_bytes;
    uint32_t count;
    uint16_t operation;
    uint8_t skip_dwarf;
    uint8_t skip_checksum : 1; /* of a debug file that passed it before */
    uint8_t by_address : 1;    /* of ELF_OPEN: addresses take the place of offsets */
    uint64_t offsets[ELF_MAX_OFFSETS];
};

static inline size_t elf_request_size(uint32_t count)
{
    return offsetof(struct elf_request, offsets) + count * sizeof(uint64_t);
}

enum elf_status {
    ELF_DONE,
    ELF_FORGOTTEN, /* the child shed this file: send it again */
    ELF_REFUSED,   /* not ELF, or not the debug file that was asked for */
    ELF_STATUSES
};

/* What a file's names lack. */
enum elf_remark {
    ELF_REMARK_NONE,
    ELF_REMARK_SYMBOLS_TOO_LARGE,
    ELF_REMARK_MINI_DEBUG_UNREADABLE,
    ELF_REMARK_DWARF_NO_ROOM, /* for now */
    ELF_REMARK_DWARF_TOO_LARGE,
    ELF_REMARK_DWARF_UNREADABLE,
    ELF_REMARK_ALT_MISSING,
    ELF_REMARKS
};

struct elf_reply_header {
    uint32_t size; /* of what follows */
    uint16_t status;
    uint16_t remark;
};

struct elf_build_id {
    uint8_t size;
    uint8_t bytes[ELF_MAX_BUILD_ID];
};

struct elf_description {
    struct elf_build_id build_id;
    struct elf_build_id alt_build_id;
    uint8_t has_dwarf;
    uint8_t has_shift; /* all its code lies at one distance from its offset: */
    uint64_t shift;    /* the address minus the offset */
    struct python_build python;
    char debug_link[NAME_MAX + 1];
    char alt_link[ELF_MAX_TEXT];
};

void elf_encode_name(GByteArray *reply, const struct elf_name *name);

/* The decoders take any bytes at any alignment, and give nothing out unless all of it is valid. */
bool elf_decode_description(const uint8_t *reply, size_t size, struct elf_description *description);

/* These call found for the offsets from first on. They return how many were answered: 0 if invalid.
 */
size_t elf_decode_rules(const uint8_t *reply, size_t size, size_t first, size_t count,
                        elf_rules_fn *found, void *context);
size_t elf_decode_names(const uint8_t *reply, size_t size, const uint64_t *offsets, size_t first,
                        size_t count, elf_name_fn *found, void *context);
