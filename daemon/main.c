#include <bpf/libbpf.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon.h"
#include "kernel/host_check.h"
#include "symbols/elf_reader.h"
#include "version.h"

enum {
    EXIT_USAGE = 2
};

static int complain(const GError *error, int status)
{
    (void)fprintf(stderr, "profd: %s\n", error->message);
    return status;
}

static int print(char *text)
{
    bool written = fputs(text, stdout) >= 0 && fflush(stdout) == 0;
    g_free(text);
    return written ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    elf_reader_serve_if_child(argc, argv);
    /* A failure is one line of ours; --check-host shows libbpf's account of it. */
    libbpf_set_print(NULL);

    g_autoptr(GError) error = NULL;
    enum config_action action;
    g_autoptr(config_t) config = config_load(argv, &action, &error);
    if (!config)
        return complain(error, EXIT_USAGE);
    switch (action) {
    case CONFIG_HELP:
        return print(config_help());
    case CONFIG_VERSION:
        return print(g_strdup("profd " PROFD_VERSION "\n"));
    case CONFIG_CHECK_CONFIG:
        return print(config_describe(config));
    case CONFIG_CHECK_HOST:
        return host_check(config, stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
    default:
        return daemon_run(argv, config, &error) ? EXIT_SUCCESS : complain(error, EXIT_FAILURE);
    }
}
