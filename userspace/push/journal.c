#include "push/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"

/* Kept like a window, with the second in place of a sample's number. */
#define QUIET_UNTIL "@retry-after"

enum {
    SPARE_LINES = 1000
};

struct journal {
    char *path;
    int dir_fd, fd;
    GHashTable *windows; /* struct progress by name */
    size_t lines;
};

static bool refuse(const char *action, const char *path, GError **error)
{
    int code = errno;
    return fail(error, code, "cannot %s %s: %s; mend that, or set state-dir", action, path,
                g_strerror(code));
}

static bool open_file(struct journal *journal, GError **error)
{
    close_fd(&journal->fd);
    journal->fd = open(journal->path, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
    struct stat dir, file;
    if (journal->fd < 0 || fstat(journal->dir_fd, &dir) < 0 || fstat(journal->fd, &file) < 0)
        return refuse("write", journal->path, error);
    if (!S_ISREG(file.st_mode) || file.st_nlink != 1)
        return fail(error, EINVAL, "%s is not a plain file; remove it", journal->path);
    /* A push that root runs by hand must not lock the service out. */
    if (geteuid() == 0 && file.st_uid != dir.st_uid &&
        fchown(journal->fd, dir.st_uid, dir.st_gid) < 0)
        return refuse("give its directory's owner", journal->path, error);
    return true;
}

static void remember(struct journal *journal, const char *window, struct progress progress)
{
    g_hash_table_insert(journal->windows, g_strdup(window), g_memdup2(&progress, sizeof(progress)));
    journal->lines++;
}

static bool parse_line(struct journal *journal, const char *line)
{
    g_auto(GStrv) words = g_strsplit(line, " ", 0);
    guint64 next_sample, parts;
    if (g_strv_length(words) != 3 ||
        !g_ascii_string_to_unsigned(words[1], 10, 0, UINT32_MAX, &next_sample, NULL) ||
        !g_ascii_string_to_unsigned(words[2], 10, 0, UINT32_MAX, &parts, NULL))
        return false;
    remember(journal, words[0], (struct progress){next_sample, parts});
    return true;
}

static bool load(struct journal *journal, GError **error)
{
    g_autofree char *text = NULL;
    if (!g_file_get_contents(journal->path, &text, NULL, error))
        return false;
    char *line = text;
    for (char *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        if (!parse_line(journal, line))
            return fail(error, EINVAL,
                        "%s:%zu is damaged; remove that line, and its window may be sent again",
                        journal->path, journal->lines + 1);
    }
    /* A crash or a full disk can leave half a line. */
    return ftruncate(journal->fd, line - text) == 0 || refuse("write", journal->path, error);
}

static bool lock_directory(struct journal *journal, const char *dir, GError **error)
{
    if (g_mkdir_with_parents(dir, 0755) < 0 ||
        (journal->dir_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return refuse("create", dir, error);
    if (flock(journal->dir_fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    return errno == EWOULDBLOCK
               ? fail(error, EWOULDBLOCK, "another push is using %s; wait for it to end", dir)
               : refuse("lock", dir, error);
}

struct journal *journal_open(const char *dir, GError **error)
{
    g_autoptr(journal_t) journal = g_new(struct journal, 1);
    *journal = (struct journal){g_build_filename(dir, "sent", NULL), -1, -1,
                                g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free), 0};
    return lock_directory(journal, dir, error) && open_file(journal, error) && load(journal, error)
               ? g_steal_pointer(&journal)
               : NULL;
}

void journal_close(struct journal *journal)
{
    close_fd(&journal->fd);
    close_fd(&journal->dir_fd);
    g_hash_table_unref(journal->windows);
    g_free(journal->path);
    g_free(journal);
}

struct progress journal_get(const struct journal *journal, const char *window)
{
    const struct progress *progress = g_hash_table_lookup(journal->windows, window);
    return progress ? *progress : (struct progress){0};
}

static void append_line(void *window, void *value, void *text)
{
    const struct progress *progress = value;
    g_string_append_printf(text, "%s %u %u\n", (char *)window, progress->next_sample,
                           progress->parts);
}

bool journal_set(struct journal *journal, const char *window, struct progress progress,
                 GError **error)
{
    g_autoptr(GString) line = g_string_new(NULL);
    append_line((void *)window, &progress, line);
    remember(journal, window, progress);
    return dprintf(journal->fd, "%s", line->str) >= 0 || refuse("write", journal->path, error);
}

bool journal_sync(struct journal *journal, GError **error)
{
    return fsync(journal->fd) == 0 || refuse("write", journal->path, error);
}

int64_t journal_quiet_until(const struct journal *journal)
{
    return journal_get(journal, QUIET_UNTIL).next_sample;
}

bool journal_set_quiet_until(struct journal *journal, int64_t second, GError **error)
{
    return journal_set(journal, QUIET_UNTIL, (struct progress){(uint32_t)second, 0}, error);
}

bool journal_prune(struct journal *journal, bool needed(const char *window, void *context),
                   void *context, GError **error)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, journal->windows);
    for (void *window; g_hash_table_iter_next(&each, &window, NULL);)
        if (!g_str_equal(window, QUIET_UNTIL) && !needed(window, context))
            g_hash_table_iter_remove(&each);
    size_t kept = g_hash_table_size(journal->windows);
    if (journal->lines < kept + SPARE_LINES)
        return true;
    g_autoptr(GString) text = g_string_new(NULL);
    g_hash_table_foreach(journal->windows, append_line, text);
    journal->lines = kept;
    return g_file_set_contents_full(journal->path, text->str, (ssize_t)text->len,
                                    G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
                                    0644, error) &&
           open_file(journal, error);
}
