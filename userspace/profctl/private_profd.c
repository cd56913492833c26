#include "profctl/private_profd.h"

#include <errno.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/error.h"
#include "base/fd.h"

#define READY "profd: sampling"

enum {
    WALK_DESCRIPTORS = 4
};

/* Beside this program as built, or where it is installed. */
static char *find_profd(void)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(self ? self : ".");
    g_autofree char *beside = g_build_filename(folder, "profd", NULL);
    return g_file_test(beside, G_FILE_TEST_IS_EXECUTABLE)
               ? g_steal_pointer(&beside)
               : g_canonicalize_filename("../sbin/profd", folder);
}

/* In a session of its own, Ctrl-C does not reach it before its files are read. */
static void prepare_child(void *unused G_GNUC_UNUSED)
{
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Its first line says that it samples, or why it cannot. */
static bool wait_until_ready(int messages_fd, GError **error)
{
    g_autoptr(GString) line = g_string_new(NULL);
    for (char byte; TEMP_FAILURE_RETRY(read(messages_fd, &byte, 1)) == 1 && byte != '\n';)
        g_string_append_c(line, byte);
    return g_str_has_prefix(line->str, READY) ||
           fail(error, EIO, "cannot start a profd for this command: %s",
                line->len ? line->str : "it ended without a word");
}

struct private_profd *private_profd_start(const char *const *flags, GError **error)
{
    g_autoptr(private_profd_t) profd = g_new0(struct private_profd, 1);
    profd->folder = g_dir_make_tmp("profctl-XXXXXX", error);
    if (!profd->folder)
        return NULL;
    profd->socket = g_build_filename(profd->folder, "profd.sock", NULL);
    g_autofree char *files = g_build_filename(profd->folder, "files", NULL);
    g_autofree char *program = find_profd();
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_strv_builder_add_many(words, program, "--config", "/dev/null", "--dir", files, "--socket",
                            profd->socket, NULL);
    g_strv_builder_addv(words, (const char **)flags);
    g_auto(GStrv) argv = g_strv_builder_end(words);
    g_auto(GStrv) environment = g_environ_unsetenv(g_get_environ(), "NOTIFY_SOCKET");

    auto_fd int messages_fd = -1;
    if (!g_spawn_async_with_pipes(
            NULL, argv, environment, G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL,
            prepare_child, NULL, &profd->pid, NULL, NULL, &messages_fd, error) ||
        !wait_until_ready(messages_fd, error))
        return NULL;
    return g_steal_pointer(&profd);
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED,
                        int type G_GNUC_UNUSED, struct FTW *walk G_GNUC_UNUSED)
{
    return remove(path);
}

void private_profd_free(struct private_profd *profd)
{
    if (!profd)
        return;
    /* Nobody wants its last window, and the kernel releases all that it holds. */
    if (profd->pid > 0 && kill(profd->pid, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(profd->pid, NULL, 0));
    if (profd->folder)
        nftw(profd->folder, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    g_free(profd->folder);
    g_free(profd->socket);
    g_free(profd);
}
