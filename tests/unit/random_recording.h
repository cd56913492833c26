/* Seeded recordings with every kind of record, and what must be read from them. */
#pragma once

#include "recording/writer.h"

enum {
    RANDOM_FLUSHES = 4
};

typedef struct random_recording {
    int fd;
    /* The transcript, and how much of it, of the file and of time each flush completed. */
    GPtrArray *lines;
    struct {
        unsigned line_count;
        uint64_t length, until_ns;
        struct health health;
    } flushes[RANDOM_FLUSHES];
} random_recording_t;

/* Not sealed. Each step adds a few definitions and an event of every kind. */
struct random_recording *random_recording_new(uint32_t seed, unsigned steps_per_flush);
void random_recording_free(struct random_recording *made);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(random_recording_t, random_recording_free)
