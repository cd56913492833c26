#include "base/gzip_stream.h"

#include <glib.h>
#include <stdint.h>
#define ZLIB_CONST
#include <zlib.h>

enum {
    GZIP_WRAPPER = 16, /* added to the window's bits */
    MEMORY_LEVEL = 8,  /* zlib's default */
};

struct gzip {
    z_stream deflater;
    FILE *out;
};

static void run(struct gzip *gzip, int flush)
{
    do {
        uint8_t packed[BUFSIZ];
        gzip->deflater.next_out = packed;
        gzip->deflater.avail_out = sizeof(packed);
        deflate(&gzip->deflater, flush);
        fwrite(packed, 1, sizeof(packed) - gzip->deflater.avail_out, gzip->out);
    } while (!gzip->deflater.avail_out);
}

static ssize_t gzip_write(void *cookie, const char *bytes, size_t size)
{
    struct gzip *gzip = cookie;
    gzip->deflater.next_in = (const uint8_t *)bytes;
    gzip->deflater.avail_in = size;
    run(gzip, Z_NO_FLUSH);
    return (ssize_t)size;
}

static int gzip_close(void *cookie)
{
    struct gzip *gzip = cookie;
    run(gzip, Z_FINISH);
    deflateEnd(&gzip->deflater);
    g_free(gzip);
    return 0;
}

FILE *gzip_stream_open(FILE *out)
{
    struct gzip *gzip = g_new0(struct gzip, 1);
    gzip->out = out;
    FILE *stream =
        fopencookie(gzip, "w", (cookie_io_functions_t){.write = gzip_write, .close = gzip_close});
    if (!stream || deflateInit2(&gzip->deflater, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER,
                                MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        g_error("out of memory");
    return stream;
}
