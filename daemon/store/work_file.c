#include "store/work_file.h"

#include <errno.h>
#include <sys/sendfile.h>

#include "base/fd.h"

static struct file_name name_of(const struct work_file *file)
{
    return file_name(file->name, FILE_RECORDING, FORM_WORK);
}

bool pieces_write(const GPtrArray *pieces, int fd)
{
    for (unsigned i = 0; i < pieces->len; i++) {
        size_t size;
        const char *bytes = g_bytes_get_data(pieces->pdata[i], &size);
        for (ssize_t done = 0, more; (size_t)done < size; done += more)
            if ((more = TEMP_FAILURE_RETRY(write(fd, bytes + done, size - done))) < 0)
                return false;
    }
    return true;
}

static bool copy_file(int from, int to)
{
    off_t offset = 0;
    ssize_t copied;
    while ((copied = sendfile(to, from, &offset, INT_MAX)) > 0)
        continue;
    return copied == 0;
}

static bool create(struct work_file *file, const struct directory *directory, GError **error)
{
    struct file_name name = name_of(file);
    auto_fd int fd = directory_create(directory, name);
    if (fd < 0)
        return directory_fail(directory, "create", name, error);
    if (file->fd >= 0 && (!copy_file(file->fd, fd) || fdatasync(fd) < 0)) {
        directory_fail(directory, "write", name, error);
        directory_remove(directory, name, NULL);
        return false;
    }
    close_fd(&file->fd);
    file->fd = g_steal_fd(&fd);
    file->has_synced_name = false;
    return true;
}

static bool sync_file(struct work_file *file, const struct directory *directory)
{
    if (fdatasync(file->fd) < 0 || !(file->has_synced_name || directory_sync(directory)))
        return false;
    file->has_synced_name = true;
    return true;
}

static bool append(struct work_file *file, const struct directory *directory,
                   const GPtrArray *pieces, bool sync, GError **error)
{
    struct file_name name = name_of(file);
    uint64_t bytes = 0;
    for (unsigned i = 0; i < pieces->len; i++)
        bytes += g_bytes_get_size(pieces->pdata[i]);
    bool exists = file->fd >= 0 && directory_has(directory, name);
    if (exists && !bytes && file->synced == file->written)
        return true;
    if (!directory_has_room(directory, exists ? bytes : file->written + bytes))
        return directory_fail(directory, "write", name, error);
    if (!exists && !create(file, directory, error))
        return false;

    struct stat status;
    if (lseek(file->fd, (off_t)file->written, SEEK_SET) < 0 || !pieces_write(pieces, file->fd) ||
        (sync && !sync_file(file, directory)) || fstat(file->fd, &status) < 0)
        return directory_fail(directory, "write", name, error);
    file->disk_bytes = file_bytes(&status);
    file->written += bytes;
    if (sync)
        file->synced = file->written;
    return true;
}

bool work_file_append(struct work_file *file, const struct directory *directory,
                      const GPtrArray *pieces, bool sync, GError **error)
{
    if (append(file, directory, pieces, sync, error))
        return true;
    work_file_roll_back(file, directory);
    return false;
}

void work_file_roll_back(struct work_file *file, const struct directory *directory)
{
    file->written = file->synced;
    if (file->fd < 0)
        return;
    /* A remnant that stays is overwritten with the same bytes. */
    G_GNUC_UNUSED int refused = ftruncate(file->fd, (off_t)file->synced);
    if (!file->synced && directory_remove(directory, name_of(file), NULL)) {
        close_fd(&file->fd);
        file->disk_bytes = 0;
    }
}
