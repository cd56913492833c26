#include <locale.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>

#include "profctl/command.h"
#include "symbols/elf_reader.h"
#include "version.h"

static const struct command {
    const char *name, *summary;
    enum exit_code (*run)(char **argv, GError **error);
} commands[] = {
    {"status", "whether profd is healthy, what it costs, and how far back it reaches",
     command_status},
    {"snapshot", "the stacks, folded for a flame graph", command_snapshot},
    {"top", "the costliest functions, processes, units or containers", command_top},
    {"diff", "what got costlier than in a base, and whether by more than noise", command_diff},
    {"why", "why a process did not run, and whose fault each wait was", command_why},
    {"stacks", "what each thread is doing now, and since when", command_stacks},
    {"sched", "run, wait and blocked time per thread, and the worst waits", command_sched},
    {"count", "the stacks that reach a function, tracepoint or USDT probe", command_count},
    {"list", "the windows and incidents that there are", command_list},
    {"record", "save a command, or a stretch of time, with every scheduler event", command_record},
    {"push", "sends the finished windows to a Pyroscope server", command_push},
};

static void print_help(FILE *out)
{
    fputs("Usage: profctl COMMAND [OPTION...]\n\n"
          "Reports on what profd has recorded.\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs("\nExamples:\n"
          "  profctl top --by process\n"
          "  profctl snapshot --pid 1234 | flamegraph.pl > cpu.svg\n"
          "  profctl why --unit nginx --at 03:12\n"
          "  profctl top --from copied-files/\n\n"
          "'profctl COMMAND --help' lists a command's options; profctl(1) has the rest.\n",
          out);
}

/* The options that say where the data is may come before the command. */
static int command_position(int argc, char **argv)
{
    static const char *const with_value[] = {"--socket", "--from", NULL};
    int position = 1;
    while (position < argc && argv[position][0] == '-')
        position += g_strv_contains(with_value, argv[position]) ? 2 : 1;
    return position;
}

static enum exit_code dispatch(int argc, char **argv)
{
    const char *const *words = (const char *const *)argv;
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++) {
        if (strcmp(argv[i], "--version") == 0) {
            puts("profctl " PROFD_VERSION);
            return EXIT_DONE;
        }
    }
    int position = command_position(argc, argv);
    if (position >= argc || strcmp(argv[position], "help") == 0) {
        bool asked =
            position < argc || g_strv_contains(words, "--help") || g_strv_contains(words, "-h");
        print_help(asked ? stdout : stderr);
        return asked ? EXIT_DONE : EXIT_USAGE;
    }

    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (strcmp(argv[position], commands[i].name) == 0) {
            memmove(&argv[position], &argv[position + 1], (argc - position) * sizeof(*argv));
            return run_command(commands[i].name, commands[i].run, argv);
        }
        g_string_append_printf(names, "%s%s", i ? ", " : "", commands[i].name);
    }
    say("unknown command '%s'; the commands are %s (see 'profctl --help')", argv[position],
        names->str);
    return EXIT_USAGE;
}

/* Each window takes what the last one freed, and fresh pages would cost a fifth of the time. */
static void keep_freed_memory(void)
{
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, 32 << 20);
    mallopt(M_TOP_PAD, 4 << 20);
}

int main(int argc, char **argv)
{
    elf_reader_serve_if_child(argc, argv);
    keep_freed_memory();
    setlocale(LC_CTYPE, "C.UTF-8"); /* GLib's help is in UTF-8, like all other output */
    return (int)finish_output(dispatch(argc, argv));
}
