/* The parent's hold on the sandboxed process: starting it, one exchange, and ending it. */
#pragma once

#include "symbols/elf_protocol.h"
#include "symbols/elf_spawner.h"

struct elf_child;

struct elf_reply {
    enum elf_status status;
    enum elf_remark remark;
    const uint8_t *data; /* valid until the next exchange */
    size_t size;
};

enum elf_outcome {
    ELF_ANSWERED,
    ELF_CRASHED, /* or broke the protocol */
    ELF_HUNG,
};

struct elf_child *elf_child_new(struct elf_spawner *spawner, GError **error);
void elf_child_free(struct elf_child *child);
pid_t elf_child_pid(const struct elf_child *child);

/* Sends fd along unless it is -1. A child that has not answered is of no more use. */
enum elf_outcome elf_child_ask(struct elf_child *child, const struct elf_request *request, int fd,
                               int time_limit_ms, struct elf_reply *reply);
