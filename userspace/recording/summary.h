/*
 * A sealed recording's index by process: for each group of processes, its samples summed by stack,
 * with the names that these need. It repeats what the samples say, so it can be done without.
 */
#pragma once

#include "recording/definitions.h"
#include "recording/reader.h"

static inline unsigned summary_group(const struct rec_thread *thread)
{
    return thread->pid % SUMMARY_GROUPS;
}

/* Appends the chunks of every group; or none, if the recording is quick to read without them. */
void summaries_append(struct recording *recording, GString *out);
/* Adds to the empty code and summary->sums. False if the payload is bad. */
bool summary_decode(struct cursor in, uint32_t thread_count, struct definitions *code,
                    struct rec_summary *summary);
