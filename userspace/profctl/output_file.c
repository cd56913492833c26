#include "profctl/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

static bool refuse(const char *path, int code, GError **error)
{
    return fail(error, code, "cannot write %s: %s", path, g_strerror(code));
}

static bool is_stdout(const char *path)
{
    struct stat file, out;
    return !path || strcmp(path, "-") == 0 ||
           (stat(path, &file) == 0 && fstat(STDOUT_FILENO, &out) == 0 &&
            file.st_dev == out.st_dev && file.st_ino == out.st_ino);
}

/* A link stays, and what it points to is replaced. */
static char *resolve(const char *path)
{
    return realpath(path, NULL) ?: g_strdup(path);
}

bool output_file_check(const char *path, GError **error)
{
    if (is_stdout(path))
        return true;
    struct stat file;
    if (stat(path, &file) == 0) {
        if (S_ISDIR(file.st_mode))
            return refuse(path, EISDIR, error);
        if (access(path, W_OK) < 0)
            return refuse(path, errno, error);
        if (!S_ISREG(file.st_mode))
            return true;
    } else if (errno != ENOENT || !*path) {
        return refuse(path, errno, error);
    }
    g_autofree char *target = resolve(path);
    g_autofree char *directory = g_path_get_dirname(target);
    return access(directory, W_OK | X_OK) == 0 || refuse(path, errno, error);
}

bool output_file_refuse_terminal(const char *path, GError **error)
{
    return !is_stdout(path) || !isatty(STDOUT_FILENO) ||
           fail(error, EINVAL,
                "this format is not text, and the output is a terminal; use -o FILE");
}

struct job {
    const char *path;
    output_fill_fn *write;
    void *context;
};

/* Closes fd. */
static bool fill(const struct job *job, int fd, GError **error)
{
    FILE *out = fd < 0 ? NULL : fdopen(fd, "w");
    if (!out)
        return refuse(job->path, errno, error);
    bool made = job->write(job->context, out, error);
    bool written = fflush(out) == 0 && !ferror(out) && (fsync(fd) == 0 || errno == EINVAL);
    int code = written ? 0 : errno ?: EIO;
    if (fclose(out) != 0 && !code)
        code = errno;
    return made && (!code || refuse(job->path, code, error));
}

static bool replace(const struct job *job, const struct stat *old, GError **error)
{
    g_autofree char *target = resolve(job->path);
    g_autofree char *directory = g_path_get_dirname(target);
    g_autofree char *temporary = g_build_filename(directory, ".profctl-XXXXXX", NULL);
    int fd = g_mkstemp_full(temporary, O_WRONLY | O_CLOEXEC, old ? 0600 : 0666);
    if (fd < 0)
        return refuse(job->path, errno, error);
    bool done = fill(job, fd, error);
    if (done &&
        ((old && chmod(temporary, old->st_mode & 0777) < 0) || rename(temporary, target) < 0))
        done = refuse(job->path, errno, error);
    if (!done)
        unlink(temporary);
    return done;
}

bool output_file_write(const char *path, output_fill_fn *write, void *context, GError **error)
{
    if (is_stdout(path))
        return write(context, stdout, error);
    const struct job job = {path, write, context};
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return fill(&job, open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC), error);

    /* A signal waits until there is no temporary file that it could leave behind. */
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    bool done = replace(&job, exists ? &old : NULL, error);
    signal(SIGXFSZ, SIG_IGN); /* the error says it better */
    sigprocmask(SIG_SETMASK, &before, NULL);
    return done;
}
