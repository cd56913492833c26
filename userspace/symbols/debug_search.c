#include "symbols/debug_search.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/owned_file.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

char *build_id_text(const struct elf_build_id *id)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < id->size; i++)
        g_string_append_printf(text, "%02x", id->bytes[i]);
    return g_string_free(text, FALSE);
}

/*
 * Links are followed, since .build-id is often made of them. O_PATH opens no device and waits for
 * no FIFO. The kernel's own files only look regular.
 */
static int open_regular(int root_fd, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    auto_fd int place = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
    struct stat status;
    struct statfs system;
    if (place < 0 || fstat(place, &status) || !S_ISREG(status.st_mode) || !status.st_size ||
        fstatfs(place, &system) || system.f_type == SYSFS_MAGIC ||
        system.f_type == PROC_SUPER_MAGIC)
        return -1;
    return reopen_for_reading(place);
}

struct lookup {
    int root_fd, fd;
    GPtrArray *paths;
    guint next; /* fd is that of the path before */
};

static void open_next(void *data)
{
    struct lookup *lookup = data;
    while (lookup->fd < 0 && lookup->next < lookup->paths->len)
        lookup->fd = open_regular(lookup->root_fd, lookup->paths->pdata[lookup->next++]);
}

static void lookup_free(void *data)
{
    struct lookup *lookup = data;
    close_fd(&lookup->root_fd);
    close_fd(&lookup->fd);
    g_ptr_array_unref(lookup->paths);
    g_free(lookup);
}

/* Takes root_fd. A root that does not answer is passed over. */
static bool offer_in_root(const struct debug_search *search, int root_fd, GPtrArray *paths)
{
    struct lookup *lookup = g_new(struct lookup, 1);
    *lookup = (struct lookup){root_fd, -1, g_ptr_array_ref(paths), 0};
    bool taken = false;
    while (!taken && root_fd >= 0 && lookup->next < paths->len) {
        if (!errands_run(search->errands, open_next, lookup, lookup_free))
            return false;
        taken = lookup->fd >= 0 &&
                search->offer(search->context, lookup->fd, paths->pdata[lookup->next - 1]);
        errands_close(search->errands, &lookup->fd);
    }
    lookup_free(lookup);
    return taken;
}

/* The host goes first, so that a container cannot rename code that the two share. */
static void offer_all(const struct debug_search *search, GPtrArray *paths)
{
    if (!offer_in_root(search, open("/", O_PATH | O_CLOEXEC), paths))
        offer_in_root(search, fcntl(search->root_fd, F_DUPFD_CLOEXEC, 0), paths);
}

static GPtrArray *paths_by_build_id(const struct elf_build_id *id)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *text = build_id_text(id);
    if (id->size > 1)
        g_ptr_array_add(
            paths, g_strdup_printf(DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", text, text + 2));
    return paths;
}

void debug_search_file(const struct debug_search *search, const char *path,
                       const struct elf_description *description)
{
    g_autoptr(GPtrArray) paths = paths_by_build_id(&description->build_id);
    g_autofree char *directory = g_path_get_dirname(path);
    const char *link = description->debug_link;
    if (*link && *path == '/') {
        g_ptr_array_add(paths, g_build_filename(directory, link, NULL));
        g_ptr_array_add(paths, g_build_filename(directory, ".debug", link, NULL));
        g_ptr_array_add(paths, g_build_filename(DEBUG_DIRECTORY, directory, link, NULL));
    }
    offer_all(search, paths);
}

void debug_search_alt(const struct debug_search *search, const char *path,
                      const struct elf_description *description)
{
    g_autoptr(GPtrArray) paths = paths_by_build_id(&description->alt_build_id);
    g_autofree char *directory = g_path_get_dirname(path);
    const char *link = description->alt_link;
    g_ptr_array_add(paths, g_build_filename(*link == '/' ? "/" : directory, link, NULL));
    offer_all(search, paths);
}
