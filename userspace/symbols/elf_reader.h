/*
 * Names and unwind rules of untrusted ELF files, read by a sandboxed child process.
 * Calls block, up to a time limit, and must all come from one thread. Code is addressed by its
 * offset in the file.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "symbols/python_build.h"
#include "symbols/source_frame.h"
#include "unwind_rule.h"

struct elf_reader;
struct elf_file;

/* The child is this same program, so main() starts with this. In the child it never returns. */
void elf_reader_serve_if_child(int argc, char **argv);

/* The child sheds its caches to keep its heap and mapped files within memory_bytes. */
struct elf_reader *elf_reader_new(uint64_t memory_bytes);
/* Its files must have been closed. */
void elf_reader_free(struct elf_reader *reader);

/* How long the child may take over one page or one name. It starts as 5 s. */
void elf_reader_set_time_limit(struct elf_reader *reader, int milliseconds);

/* Lets the child keep this much more in its caches: at most a quarter of memory_bytes. */
void elf_reader_lend(struct elf_reader *reader, uint64_t bytes);

/* Without DWARF, names have no inlined frames and no lines, and take far less memory and time. */
void elf_reader_use_dwarf(struct elf_reader *reader, bool uses_dwarf);

/* 0 while there is none. Any thread may ask. */
pid_t elf_reader_child(const struct elf_reader *reader);
/* Of the child's resident size: the program and its libraries, which the parent holds too. */
uint64_t elf_reader_shared_bytes(const struct elf_reader *reader);
/* How many children crashed or hung. */
uint64_t elf_reader_restarts(const struct elf_reader *reader);

/*
 * Takes fd, also on failure. path is the file's name under root_fd, the root directory of a process
 * that maps it (borrowed; -1 if gone); the two serve to find separate debug files.
 */
struct elf_file *elf_file_open(struct elf_reader *reader, int fd, int root_fd, const char *path,
                               GError **error);
/* The same, but its code goes by address and not by offset, so that it can be a debug file alone.
 */
struct elf_file *elf_file_open_by_address(struct elf_reader *reader, int fd, int root_fd,
                                          const char *path, GError **error);
/* Afterwards neither process holds the file. */
void elf_file_close(struct elf_file *file);

/* In hexadecimal; empty if the file has none. */
const char *elf_file_build_id(const struct elf_file *file);
/* What to add to an offset for its address. False if that differs between parts of the code. */
bool elf_file_shift(const struct elf_file *file, uint64_t *shift);
struct python_build elf_file_python(const struct elf_file *file);

/*
 * One line on what the file's names lack and why, or NULL. It can change with any call on the file,
 * and is valid until then. It holds paths that a profiled process chose.
 */
const char *elf_file_remark(const struct elf_file *file);

/*
 * A file that crashed or hung the child fails every later call at once, with the same cause.
 * Other files carry on in a new child. Bad DWARF or a bad debug file costs only what it would add.
 */

/* The rows are sorted, and the first is at 0. */
typedef void elf_rules_fn(void *context, size_t index, const struct unwind_row *rows, size_t count);

/* Calls found once for each of the offsets, in order, with the rules of the page that it is in. */
bool elf_file_rules(struct elf_file *file, const uint64_t *offsets, size_t count,
                    elf_rules_fn *found, void *context, GError **error);

struct elf_name {
    /* Where the function starts; the offset asked for if that is unknown. */
    uint64_t function_offset;
    /* Outermost first, the others inlined into it; none if no symbol covers the offset. */
    const struct source_frame *frames;
    uint32_t frame_count;
};
typedef void elf_name_fn(void *context, size_t index, const struct elf_name *name);

/*
 * Calls found once for each of the offsets, in order. A name is valid during that call, which must
 * not use the reader. Its strings are any bytes, up to 1,024 of them.
 */
bool elf_file_names(struct elf_file *file, const uint64_t *offsets, size_t count,
                    elf_name_fn *found, void *context, GError **error);

/* As far as it is cached: this never waits for a filesystem. */
bool elf_file_status(const struct elf_file *file, struct stat *status);
/* Whether it has not been deleted, and was opened through the mount with that id. */
bool elf_file_is_linked_on(const struct elf_file *file, uint64_t mount);
