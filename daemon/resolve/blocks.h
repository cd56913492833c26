/* Writes where threads were blocked and who woke them, and where they still are. */
#pragma once

#include "resolve/pipeline.h"

struct blocks *blocks_new(void);
void blocks_free(struct blocks *blocks);

/* A waker's sample comes first, and the block's once its thread runs. */
void blocks_add_waker(struct pipeline *pipeline, const struct sample_record *sample);
void blocks_add(struct pipeline *pipeline, const struct sample_record *sample);

/* threads has the recording's number for each of the digest's. */
void blocks_add_ongoing(struct pipeline *pipeline, const struct sched_digest *digest,
                        const uint32_t *threads);
