/*
 * Recordings without their lengths, checksums and compression, so that a changed byte reaches the
 * decoders. Separators begin each file, each chunk, whose first byte is its type, and each record.
 */
#pragma once

#include "target.h"

enum {
    LOOSE_FILES_MAX = 3
};

/* Appends a recording file, with only the first few records of each chunk of events. */
void loose_recording_add(GString *loose, const char *path);

/* Makes files (GString) of any bytes. */
GPtrArray *loose_recording_files(struct bytes loose, bool sealed);
