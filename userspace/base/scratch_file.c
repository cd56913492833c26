#include "base/scratch_file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"

int scratch_file_new(GError **error)
{
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "profctl-XXXXXX", NULL);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    else
        fail(error, errno,
             "cannot make a temporary file in %s: %s; set TMPDIR to another directory",
             g_get_tmp_dir(), g_strerror(errno));
    return fd;
}

bool scratch_file_send(int fd, FILE *out, GError **error)
{
    char block[1 << 16];
    ssize_t size;
    for (off_t at = 0; (size = pread(fd, block, sizeof(block), at)) > 0; at += size)
        if (fwrite(block, size, 1, out) != 1)
            break;
    return size >= 0 || fail(error, errno, "cannot read a temporary file: %s", g_strerror(errno));
}
