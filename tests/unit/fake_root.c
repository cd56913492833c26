#include "fake_root.h"

#include <fcntl.h>
#include <ftw.h>
#include <glib.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fd.h"

int fake_root_setup(void **state)
{
    struct fake_root *root = g_new(struct fake_root, 1);
    root->path = g_dir_make_tmp("profd-root-XXXXXX", NULL);
    root->fd = open(root->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    *state = root;
    return mkdirat(root->fd, "tmp", 0755);
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED,
                        int type G_GNUC_UNUSED, struct FTW *walk G_GNUC_UNUSED)
{
    return remove(path);
}

int fake_root_teardown(void **state)
{
    g_autofree struct fake_root *root = *state;
    g_autofree char *path = root->path;
    close(root->fd);
    return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void fake_root_write(const struct fake_root *root, const char *path, int flags, const void *bytes,
                     size_t length)
{
    g_autofree char *whole = g_build_filename(root->path, path, NULL);
    g_autofree char *directory = g_path_get_dirname(whole);
    g_mkdir_with_parents(directory, 0755);
    auto_fd int fd = open(whole, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0644);
    if (write(fd, bytes, length) != (ssize_t)length)
        g_error("cannot write %s", whole);
}
