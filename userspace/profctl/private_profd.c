#include "profctl/private_profd.h"

#include <errno.h>
#include <ftw.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/error.h"
#include "base/fd.h"

#define READY "profd: sampling"

enum {
    OPEN_DIRECTORIES_MAX = 4
};

static char *find_profd(GError **error)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *home = g_path_get_dirname(self ?: ".");
    g_autofree char *beside = g_build_filename(home, "..", "sbin", NULL);
    const char *const directories[] = {home, beside, "/usr/local/sbin", "/usr/sbin"};
    for (size_t i = 0; i < G_N_ELEMENTS(directories); i++) {
        g_autofree char *path = g_build_filename(directories[i], "profd", NULL);
        if (access(path, X_OK) == 0)
            return g_steal_pointer(&path);
    }
    fail(error, ENOENT, "this needs the program profd, which is neither in %s nor in sbin", home);
    return NULL;
}

G_GNUC_NORETURN static void become_profd(char **argv)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    g_unsetenv("NOTIFY_SOCKET");
    execv(argv[0], argv);
    fprintf(stderr, "cannot run %s: %s\n", argv[0], g_strerror(errno));
    _exit(1);
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED,
                        int type G_GNUC_UNUSED, struct FTW *place G_GNUC_UNUSED)
{
    remove(path);
    return 0;
}

/* Out of reach of the terminal's signals, and of those sent to profctl's process group. */
G_GNUC_NORETURN static void keep(int line, const char *directory, char **argv)
{
    setsid();
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(line, fd);
    close_range(STDERR_FILENO + 1, UINT_MAX, 0);
    pid_t profd = fork();
    if (profd == 0)
        become_profd(argv);
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    if (profd > 0) {
        struct pollfd ends[] = {{STDIN_FILENO, POLLIN, 0}, {pidfd_open(profd, 0), POLLIN, 0}};
        TEMP_FAILURE_RETRY(poll(ends, G_N_ELEMENTS(ends), -1));
        kill(profd, SIGKILL); /* its files are of no more use */
        waitpid(profd, NULL, 0);
    }
    nftw(directory, remove_entry, OPEN_DIRECTORIES_MAX, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    _exit(0);
}

/* A line says that it samples; or else its last says why it cannot. */
static bool wait_until_ready(int messages_fd, GError **error)
{
    g_autoptr(GString) line = g_string_new(NULL);
    bool is_whole = false;
    for (char byte; TEMP_FAILURE_RETRY(read(messages_fd, &byte, 1)) == 1;) {
        if (is_whole)
            g_string_truncate(line, 0);
        is_whole = byte == '\n';
        if (!is_whole)
            g_string_append_c(line, byte);
        else if (g_str_has_prefix(line->str, READY))
            return true;
    }
    return fail(error, EIO, "cannot start a profd for this command: %s",
                line->len ? line->str : "it ended without a word");
}

struct private_profd *private_profd_start(const char *const *flags, GError **error)
{
    g_autofree char *program = find_profd(error);
    g_autofree char *folder = program ? g_dir_make_tmp("profctl-XXXXXX", error) : NULL;
    if (!folder)
        return NULL;
    g_autoptr(private_profd_t) profd = g_new0(struct private_profd, 1);
    profd->socket = g_build_filename(folder, "profd.sock", NULL);
    g_autofree char *files = g_build_filename(folder, "files", NULL);
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_strv_builder_add_many(words, program, "--config", "/dev/null", "--dir", files, "--socket",
                            profd->socket, "--trigger-wait=off", "--metrics-file=off", NULL);
    g_strv_builder_addv(words, (const char **)flags);
    g_auto(GStrv) argv = g_strv_builder_end(words);

    int line[2] = {-1, -1};
    profd->keeper = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line) == 0 ? fork() : -1;
    if (profd->keeper == 0)
        keep(line[1], folder, argv);
    if (profd->keeper < 0) {
        fail(error, errno, "cannot start a profd for this command: %s", g_strerror(errno));
        rmdir(folder);
    }
    profd->line = line[0];
    close_fd(&line[1]);
    return profd->keeper > 0 && wait_until_ready(profd->line, error) ? g_steal_pointer(&profd)
                                                                     : NULL;
}

void private_profd_free(struct private_profd *profd)
{
    if (!profd)
        return;
    close_fd(&profd->line);
    if (profd->keeper > 0)
        TEMP_FAILURE_RETRY(waitpid(profd->keeper, NULL, 0));
    g_free(profd->socket);
    g_free(profd);
}
