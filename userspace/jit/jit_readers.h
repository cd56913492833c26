/*
 * The jit_names of all processes: they share one amount of memory, and a filesystem that hangs
 * under one of them is not waited for. For use by one thread.
 */
#pragma once

#include "jit/jit_names.h"

struct jit_readers;
struct jit_reader;

/* One reader gets at most half of memory_bytes. */
struct jit_readers *jit_readers_new(uint64_t memory_bytes);
/* After all of its readers. */
void jit_readers_free(struct jit_readers *readers);
/* Tables give way to it as names are looked up. */
void jit_readers_set_memory(struct jit_readers *readers, uint64_t memory_bytes);
uint64_t jit_readers_bytes(const struct jit_readers *readers);
uint64_t jit_readers_timeouts(const struct jit_readers *readers);

struct jit_reader *jit_reader_new(struct jit_readers *readers, const struct jit_owner *owner);
void jit_reader_free(struct jit_reader *reader);

/* As for jit_names. Borrows root_fd and takes dump_fd; either may be -1. */
int jit_reader_refresh(struct jit_reader *reader, int root_fd, int dump_fd);
const char *jit_reader_find(struct jit_reader *reader, uint64_t address, struct jit_moment moment);
struct jit_report jit_reader_report(const struct jit_reader *reader);
