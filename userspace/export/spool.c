#include "export/spool.h"

#include <errno.h>
#include <unistd.h>

#include "base/error.h"

static bool refuse(GError **error)
{
    int code = errno ?: EIO;
    return fail(error, code, "cannot use a temporary file in %s: %s; set TMPDIR to another place",
                g_get_tmp_dir(), g_strerror(code));
}

FILE *spool_open(GError **error)
{
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "profctl-XXXXXX", NULL);
    int fd = g_mkstemp(path);
    FILE *spool = fd >= 0 && unlink(path) == 0 ? fdopen(fd, "w+") : NULL;
    if (!spool)
        refuse(error);
    return spool;
}

bool spool_check(FILE *spool, GError **error)
{
    errno = 0;
    return (fflush(spool) == 0 && !ferror(spool)) || refuse(error);
}

bool spool_copy(FILE *spool, FILE *out, GError **error)
{
    if (fseeko(spool, 0, SEEK_SET) < 0)
        return refuse(error);
    char bytes[1 << 16];
    while (!feof(spool) && !ferror(spool))
        fwrite(bytes, 1, fread(bytes, 1, sizeof(bytes), spool), out);
    return !ferror(spool) || refuse(error);
}
