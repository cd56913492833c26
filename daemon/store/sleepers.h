/*
 * A thread that stays blocked is recorded at its window's first flush and at its end. A window that
 * was cut short lacks the latter, but any waking would be in it, so the time between is known.
 */
#pragma once

#include "recording/reader.h"

/* Adds that time to a recording with a writable descriptor, which must then be opened anew. */
bool sleepers_complete(struct recording *recording, GError **error);
