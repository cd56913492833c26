/*
 * Linked into each sanitized program. The sandboxed child has no environment to say where reports
 * go, cannot open a file later, and is replaced in silence when it dies.
 */
#include <fcntl.h>
#include <sanitizer/asan_interface.h>
#include <unistd.h>

/* It is meant to die of SIGBUS when a file that it has mapped is truncated. */
const char *__asan_default_options(void)
{
    return "handle_sigbus=0";
}

__attribute__((constructor)) static void keep_reports(int argc __attribute__((unused)),
                                                      char **argv __attribute__((unused)),
                                                      char **environment)
{
    int fd = *environment ? -1 : open("/tmp/sanitizer-reports/child", O_WRONLY | O_APPEND);
    if (fd < 0)
        return;
    dup2(fd, STDERR_FILENO);
    close(fd);
}
