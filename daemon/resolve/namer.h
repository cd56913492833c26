/* Turns frames into a recording's named locations and stacks, each of them once a window. */
#pragma once

#include "process/code_files.h"
#include "recording/writer.h"
#include "resolve/python_codes.h"
#include "resolve/stack_table.h"
#include "symbols/kernel_symbols.h"

struct namer;

/* kernel may be NULL. */
struct namer *namer_new(struct code_files *files, struct python_codes *python,
                        struct kernel_symbols *kernel);
void namer_free(struct namer *namer);
size_t namer_bytes(const struct namer *namer);

void namer_begin_window(struct namer *namer, struct rec_writer *writer);
/* The ELF reader would now give others. */
void namer_forget_names(struct namer *namer);
/* Kernel code outside the kernel proper has gone, and other code may take its addresses. */
void namer_forget_loaded_code(struct namer *namer);

/* Frames that will be needed, so that one request to the ELF reader can name all of a file's. */
void namer_expect(struct namer *namer, const __u64 *frames, uint32_t count);

/* Generated code differs by process and moment. The name lasts until the next call; NULL if none.
 */
struct generated_names {
    const char *(*find)(void *context, uint64_t address);
    void *context;
};

struct named_stack {
    uint32_t number;
    bool has_unnamed_frames;
};
struct named_stack namer_name(struct namer *namer, struct tree_stack callers, uint64_t innermost,
                              const struct generated_names *generated);
