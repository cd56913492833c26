/* Decodes and checks the chunks that are not definitions. */
#pragma once

#include "recording/definitions.h"
#include "recording/reader.h"

bool events_are_wanted(const struct rec_visitor *visitor, uint32_t type);

/* Visits the good records of a wanted chunk; false if there were others. */
bool events_visit(const struct definitions *definitions, enum chunk_type type, struct cursor in,
                  const struct rec_visitor *visitor, void *context);
