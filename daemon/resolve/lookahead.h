/*
 * Goes through a batch before it is resolved, and guesses which rules and names it will need. A few
 * requests to the ELF reader then stand for many. No stack depends on a guess.
 */
#pragma once

#include "resolve/pipeline.h"

/* The batch is sorted. */
void lookahead_run(struct pipeline *pipeline, const struct batch *batch);
