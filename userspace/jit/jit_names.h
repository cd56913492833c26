/* Names of one process's generated code, from its perf map and its jitdump file. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct jit_names;

/* Who may have written the files. */
struct jit_owner {
    pid_t inner_pid;    /* as the process numbers itself */
    uid_t uid;          /* as profd sees it */
    int64_t started_ns; /* wall clock; an older file is a predecessor's */
};

/* Holds at most memory_bytes, however large the files grow. */
struct jit_names *jit_names_new(const struct jit_owner *owner, uint64_t memory_bytes);
void jit_names_free(struct jit_names *names);
void jit_names_set_memory(struct jit_names *names, uint64_t memory_bytes);
/* Frees all that can be read from the files again. */
void jit_names_shed(struct jit_names *names);

/*
 * Opens /tmp/perf-PID.map under root_fd, the process's root, or notices that it was replaced or
 * rewritten. With root_fd -1 it keeps to the file that it has. Call it at some time after the
 * samples were taken and before they are named. Returns the map's descriptor (borrowed), or -1;
 * it differs from the last one if the file was replaced. Reading is rationed per refresh, so a
 * large file needs several.
 */
int jit_names_refresh(struct jit_names *names, int root_fd);

/* Takes fd, the jit-PID.dump that the process has mapped. */
void jit_names_add_dump(struct jit_names *names, int fd);

enum {
    JIT_MAP_BYTES_UNKNOWN = -1
};

/* When a sample was taken. Moments never go back. */
struct jit_moment {
    uint64_t monotonic_ns;
    int64_t map_bytes; /* the perf map's size just then: its lines carry no time */
};

/*
 * The name that address had at that moment, valid until the next call; NULL if it has none, or if
 * it cannot be told which of several it had, or if its line has not been reached yet.
 */
const char *jit_names_find(struct jit_names *names, uint64_t address, struct jit_moment moment);

struct jit_report {
    bool has_file;
    uint64_t bad_records;
    uint64_t memory_bytes;
    const char *problem; /* why a file was refused or only partly used; NULL if none was */
};
struct jit_report jit_names_report(const struct jit_names *names);
