/* The ELF reader is asked about one file at a time, and a request costs more than an answer. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* The offsets are distinct and in order. They may be overwritten. */
typedef void file_offsets_fn(void *context, uint32_t file, uint64_t *offsets, size_t count);

/* Hands over an array of frames in files, and empties it. */
void frames_drain_by_file(GArray *frames, file_offsets_fn *take, void *context);
