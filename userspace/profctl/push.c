#include <errno.h>
#include <unistd.h>

#include "base/error.h"
#include "profctl/command.h"

enum exit_code command_push(char **argv, GError **error)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", error);
    if (!self)
        return EXIT_FAILED;
    g_autofree char *dir = g_path_get_dirname(self);
    g_autofree char *program = g_build_filename(dir, "profctl-push", NULL);
    execv(program, argv);
    fail(error, errno, "cannot run %s: %s; install it beside profctl", program, g_strerror(errno));
    return EXIT_FAILED;
}
