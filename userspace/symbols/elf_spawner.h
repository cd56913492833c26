/*
 * Starts the sandboxed process. A new process closes the descriptors that it inherits while its
 * parent waits, and a stalled filesystem never lets that end. So the parent is a thread with a
 * table of descriptors of its own, which no profiled file ever enters.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct elf_spawner;

/* Must come before any profiled file is opened. */
struct elf_spawner *elf_spawner_new(uint64_t memory_bytes);
void elf_spawner_free(struct elf_spawner *spawner);

/* Gives the child a copy of socket. Returns 0 or an errno. */
int elf_spawner_spawn(struct elf_spawner *spawner, int socket, pid_t *pid);
