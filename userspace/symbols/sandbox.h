#pragma once

#include <stdint.h>

/*
 * Leaves the calling process, which must have one thread, able only to compute, to read descriptors
 * that it is given, and to talk on socket. It dies with its parent. Returns 0 or a negative errno.
 */
int sandbox_enter(int socket, uint64_t data_bytes);
