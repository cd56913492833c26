#pragma once

#include <stdio.h>

/* Compresses into out, which stays open after fclose(). Errors in writing are left in out. */
FILE *gzip_stream_open(FILE *out);
