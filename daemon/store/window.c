#include "store/window.h"

#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/intern.h"
#include "base/order.h"

static bool stat_regular(const struct directory *directory, const char *name, struct stat *file)
{
    return fstatat(directory->fd, name, file, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(file->st_mode);
}

static void count_file(struct window *window, int kind, const struct stat *file)
{
    if (kind == FILE_RECORDING) {
        window->has_recording = true;
        window->recording_bytes += file_bytes(file);
    } else {
        window->text_bytes += file_bytes(file);
    }
}

static int64_t modified_ns(const struct stat *file)
{
    int64_t second = CLAMP(file->st_mtim.tv_sec, 0, INT64_MAX / NS_PER_S - 1);
    return second * NS_PER_S + file->st_mtim.tv_nsec;
}

static void list_file(const struct directory *directory, const char *text, struct intern *names,
                      GArray *windows)
{
    struct window_name name;
    int kind, form;
    struct stat file;
    if (!file_name_parse(text, &name, &kind, &form) || !stat_regular(directory, text, &file))
        return;
    uint32_t place = intern_add(names, &name) - 1;
    if (place == windows->len)
        g_array_append_vals(windows, &(struct window){.name = name, .state = WINDOW_PUBLISHED}, 1);

    struct window *window = &g_array_index(windows, struct window, place);
    if (kind == FILE_RECORDING || !window->has_recording)
        window->end_ns = MAX(modified_ns(&file), name.second * NS_PER_S);
    if (form & FORM_WORK)
        window->state = WINDOW_LEFT_OVER;
    count_file(window, kind, &file);
}

static int by_age(const void *left, const void *right)
{
    const struct window_name *a = &((const struct window *)left)->name;
    const struct window_name *b = &((const struct window *)right)->name;
    return a->second != b->second ? order_of(a->second, b->second)
                                  : order_of(a->counter, b->counter);
}

GArray *window_list(const struct directory *directory, GError **error)
{
    g_autoptr(intern_t) names = intern_new(sizeof(struct window_name));
    g_autoptr(GArray) windows = g_array_new(false, false, sizeof(struct window));
    rewinddir(directory->stream);
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(directory->stream);
        if (!entry)
            break;
        list_file(directory, entry->d_name, names, windows);
    }
    if (errno) {
        fail(error, errno, "cannot list %s: %s", directory->path, g_strerror(errno));
        return NULL;
    }
    g_array_sort(windows, by_age);
    return g_steal_pointer(&windows);
}

void window_measure(const struct directory *directory, struct window *window)
{
    window->recording_bytes = window->text_bytes = 0;
    window->has_recording = false;
    struct stat file;
    for (int kind = 0; file_kinds[kind].suffix; kind++)
        for (int form = 0; form < FORM_COUNT; form++)
            if (file_has_form(kind, form) &&
                stat_regular(directory, file_name(window->name, kind, form).text, &file))
                count_file(window, kind, &file);
}

static bool is_in_part(int kind, int form, enum window_part part)
{
    if (kind == FILE_RECORDING)
        return part == PART_ALL;
    return part != PART_WORK_TEXT || form & FORM_WORK;
}

/* The meta file goes first, so that it never names a file that profd has removed. */
bool window_remove(const struct directory *directory, struct window_name name,
                   enum window_part part, GError **error)
{
    struct stat file;
    for (int kind = 0; file_kinds[kind].suffix; kind++) {
        for (int form = 0; form < FORM_COUNT; form++) {
            struct file_name victim = file_name(name, kind, form);
            if (file_has_form(kind, form) && is_in_part(kind, form, part) &&
                stat_regular(directory, victim.text, &file) &&
                !directory_remove(directory, victim, error))
                return false;
        }
    }
    return true;
}
